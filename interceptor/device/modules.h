// Where the application's kernels come from: the image behind each handle that the driver gave out.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>

#include "common/base/types.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

class Modules {
 public:
  // A CUmodule, CUlibrary, CUfunction or CUkernel. The driver accepts either of the last two.
  using Handle = const void*;

  struct Image {
    uint64_t id = 0;
    ByteView bytes;    // Empty if it was not kept.
    std::string copy;  // Holds `bytes`, unless they are part of a loaded program.
    // The connection on which the agent last got a part of it, and the targets of that part.
    std::tuple<uint64_t, int, int> sent;
  };
  struct Origin {
    std::shared_ptr<Image> image;  // Null if it was not seen being loaded.
    std::string name;
    bool is_library_kernel = false;
    CUcontext context = nullptr;  // That it ends with. Null for a library and its kernels.
  };

  // Whether it is part of a loaded program. This takes the loader's lock, so hold none of ours.
  [[nodiscard]] static bool is_embedded(const void* image);
  // `image` is as the driver took it. Unless it is embedded, it may be freed afterwards. With a
  // null one, nothing is kept.
  void add(Handle module, const void* image, bool embedded);
  void add_file(Handle module, const char* path);
  // `handle` was got from `parent`. Without a `name`, it is another handle to the same thing. True
  // if the handle stood for something else until now.
  bool derive(Handle handle, Handle parent, const char* name, bool is_library_kernel);
  // The handle is a CUmodule or a CUfunction, of the current context unless its parent has one.
  void tie_to_context(Handle handle);
  // The driver may give the context's handles out again.
  void forget(CUcontext context);
  // With all that was got from it. Yields its image, or null if it had none.
  std::shared_ptr<Image> remove(Handle module);

  [[nodiscard]] Origin origin_of(CUfunction function) const;

 private:
  Image& new_image(Handle module);

  uint64_t images_ = 0;
  std::unordered_map<Handle, Origin> origins_;
};

inline CUkernel as_kernel(CUfunction function) { return reinterpret_cast<CUkernel>(function); }

}  // namespace reprise::interceptor
