#include "interceptor/device/modules.h"

#include <dlfcn.h>

#include "common/base/files.h"
#include "common/base/image_format.h"

namespace reprise::interceptor {

using namespace image_format;

Modules::Image& Modules::new_image(Handle module) {
  Origin& origin = origins_[module] = {.image = std::make_shared<Image>()};
  origin.image->id = ++images_;
  return *origin.image;
}

bool Modules::is_embedded(const void* image) {
  Dl_info object{};
  return magic_at(image) == kWrapperMagic && dladdr(read_at<Wrapper>(image).fatbin, &object) != 0;
}

void Modules::add(Handle module, const void* image, bool embedded) {
  Image& added = new_image(module);
  added.bytes = extent_at(image);
  // Libraries embed hundreds of megabytes of fatbins, which stay until they unload their modules.
  if (embedded) return;
  added.copy = text_of(added.bytes);
  added.bytes = bytes_of(added.copy);
}

void Modules::add_file(Handle module, const char* path) {
  Image& added = new_image(module);
  if (Result<std::string> contents = read_file(path)) added.copy = contents.take();
  added.bytes = bytes_of(added.copy);
}

bool Modules::derive(Handle handle, Handle parent, const char* name, bool is_library_kernel) {
  if (handle == parent) return false;
  const auto known = origins_.find(parent);
  Origin origin = known == origins_.end() ? Origin{} : known->second;
  if (name != nullptr) origin.name = name;
  origin.is_library_kernel = is_library_kernel;
  Origin& slot = origins_[handle];
  const bool changed = slot.image != origin.image || slot.name != origin.name;
  slot = std::move(origin);
  return changed;
}

void Modules::tie_to_context(Handle handle) {
  Origin& origin = origins_[handle];
  if (origin.context == nullptr) origin.context = current_context();
}

void Modules::forget(CUcontext context) {
  std::erase_if(origins_, [&](const auto& entry) { return entry.second.context == context; });
}

std::shared_ptr<Modules::Image> Modules::remove(Handle module) {
  const auto known = origins_.find(module);
  if (known == origins_.end()) return nullptr;
  std::shared_ptr<Image> image = known->second.image;
  std::erase_if(origins_, [&](const auto& entry) { return entry.second.image == image; });
  return image;
}

Modules::Origin Modules::origin_of(CUfunction function) const {
  const auto known = origins_.find(function);
  if (known != origins_.end() && known->second.image != nullptr) return known->second;
  const char* name = "";
  if (driver().cuFuncGetName(&name, function) != CUDA_SUCCESS) {
    driver().cuKernelGetName(&name, as_kernel(function));
    return {.name = name};
  }
  // A graph's node names the context's instance of a kernel, which nobody need have asked for.
  for (const auto& [handle, origin] : origins_) {
    CUfunction instance = nullptr;
    if (origin.is_library_kernel && origin.name == name &&
        REPRISE_CUDA(cuKernelGetFunction)(
            &instance, static_cast<CUkernel>(const_cast<void*>(handle))) == CUDA_SUCCESS &&
        instance == function) {
      return {origin.image, origin.name};
    }
  }
  return {.name = name};
}

}  // namespace reprise::interceptor
