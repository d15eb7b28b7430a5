#include "interceptor/libraries.h"

#include <dlfcn.h>

#include <atomic>

#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

constinit std::atomic<bool> driver_used = false;

void* open_self() {
  Dl_info self{};
  REPRISE_CHECK(dladdr(reinterpret_cast<void*>(&open_self), &self) != 0);
  void* handle = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  REPRISE_CHECK(handle != nullptr);
  return handle;
}

}  // namespace

Lookup real_dlsym() {
  // Not a guarded static: an allocator that is being set up may come here again from dlvsym.
  static std::atomic<void*> cached;
  void* found = cached.load(std::memory_order_relaxed);
  if (found == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  if (found == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  REPRISE_CHECK(found != nullptr);
  cached.store(found, std::memory_order_relaxed);
  return reinterpret_cast<Lookup>(found);
}

void* real_symbol(api::Library library, const char* symbol) {
  if (library == api::Library::kDriver) driver_used = true;
  void* handle =
      dlopen(library == api::Library::kDriver ? "libcuda.so.1" : "libnccl.so.2", RTLD_LAZY);
  return handle == nullptr ? nullptr : real_dlsym()(handle, symbol);
}

void* required_symbol(api::Library library, const char* symbol) {
  void* found = real_symbol(library, symbol);
  if (found != nullptr) return found;
  const std::string name = library == api::Library::kDriver ? "CUDA driver" : "NCCL";
  stop_job({"the installed " + name + " lacks " + symbol, "install a newer " + name});
}

bool uses_driver() { return driver_used; }

void* own_symbol(const char* symbol) {
  static void* const self = open_self();
  void* found = real_dlsym()(self, symbol);
  if (found == nullptr) dlerror();  // The application must not see the error of our search.
  return found;
}

const Driver& driver() {
  static const Driver loaded = [] {
    Result<Driver> found = Driver::load(real_dlsym());
    if (!found) stop_job(found.error());
    return found.take();
  }();
  return loaded;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  return driver().cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

}  // namespace reprise::interceptor
