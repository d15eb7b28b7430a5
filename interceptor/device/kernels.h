// What the interceptor knows of the application's kernels: which image each came from, how its
// arguments are laid out, and its summary, which the agent makes at its first launch.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/agent_link.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

struct Kernel {
  struct Parameter {
    size_t offset = 0;
    size_t size_bytes = 0;
  };

  std::string name;
  std::vector<Parameter> parameters;
  LaunchEvaluator evaluator;
  KernelSummary::Atomics atomics = KernelSummary::Atomics::kUnseen;

  // A launch's arguments as one block. `scratch` holds them if the caller gave them one by one.
  [[nodiscard]] ByteView pack(void** one_by_one, void** extra, Bytes& scratch) const;
};

class Kernels {
 public:
  // A CUmodule, CUlibrary, CUfunction or CUkernel. The driver accepts either of the last two.
  using Handle = const void*;

  Kernels(AgentLink& link, const Attachment& attachment) : link_(link), attachment_(attachment) {}

  // Whether it is part of a loaded program. This takes the loader's lock, so hold none of ours.
  [[nodiscard]] static bool is_embedded(const void* image);
  // `image` is as the driver took it. Unless it is embedded, it may be freed afterwards.
  void add_module(Handle module, const void* image, bool embedded);
  void add_module_file(Handle module, const char* path);
  // `handle` was got from `parent`. Without a `name`, it is another handle to the same thing.
  void derive(Handle handle, Handle parent, const char* name, bool is_library_kernel);
  void remove_module(Handle module);
  // A context is going, and handles into it may be used again for other kernels.
  void forget_launched() { launched_.clear(); }

  Kernel& find(CUfunction function);

 private:
  struct Image {
    uint64_t id = 0;
    ByteView bytes;
    std::string copy;  // Holds `bytes`, unless they are part of a loaded program.
    uint64_t sent_on_connection = 0;
  };
  struct Origin {
    std::shared_ptr<Image> image;
    std::string name;
    bool is_library_kernel = false;
  };

  Image& new_image(Handle module);
  Kernel describe(CUfunction function);
  KernelSummary summarize(CUfunction function, const Origin& origin);

  AgentLink& link_;
  const Attachment& attachment_;
  uint64_t images_ = 0;
  std::unordered_map<Handle, Origin> origins_;
  std::unordered_map<Handle, Kernel> launched_;
};

}  // namespace reprise::interceptor
