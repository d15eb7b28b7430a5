#include "cpu_device/shared/driver_client.h"

#include <dlfcn.h>
#include <unistd.h>

#include <string_view>

#include "common/base/log.h"

namespace reprise::cpu {
namespace {

[[noreturn]] void wrong_driver(const char* missing) {
  say("found no libcuda.so.1 with {}; put the CPU device's folder first in LD_LIBRARY_PATH",
      missing);
  _exit(kOwnFailureStatus);
}

// These have a newer version than the one that their plain name means in cuda.h.
int version_meant_by(std::string_view name) {
  if (name == "cuCtxSynchronize" || name == "cuCtxGetDevice") return 2000;
  if (name == "cuStreamGetCtx") return 9020;
  return CUDA_VERSION;
}

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) wrong_driver(name);
  return symbol;
}

void* DriverFunction::address() {
  const bool per_thread = PerThreadScope::active();
  std::atomic<void*>& cached = per_thread ? per_thread_ : legacy_;
  void* function = cached.load();
  if (function != nullptr) return function;

  static const auto look_up =
      reinterpret_cast<decltype(&cuGetProcAddress)>(driver_symbol("cuGetProcAddress_v2"));
  const cuuint64_t flags =
      per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_DEFAULT;
  look_up(base_name_, &function, version_meant_by(base_name_), flags, nullptr);
  if (function == nullptr) wrong_driver(base_name_);
  cached = function;
  return function;
}

}  // namespace reprise::cpu
