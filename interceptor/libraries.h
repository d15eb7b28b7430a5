// The real driver and NCCL, beneath our hooks. They are loaded when first needed.
#pragma once

#include "common/api/entry_points.h"
#include "common/base/function_ref.h"
#include "common/device/driver.h"

namespace reprise::interceptor {

using Lookup = void* (*)(void* handle, const char* symbol);

// The C library's dlsym, which ours hides.
[[nodiscard]] Lookup real_dlsym();
// Null if the library or the symbol is missing.
[[nodiscard]] void* real_symbol(api::Library library, const char* symbol);
// The same, but ends the job instead.
[[nodiscard]] void* required_symbol(api::Library library, const char* symbol);
// Whether the application has called the driver.
[[nodiscard]] bool uses_driver();
// The interceptor's own export of that name, or null.
[[nodiscard]] void* own_symbol(const char* symbol);

// For our own calls. Ends the job if the driver is too old to have them.
[[nodiscard]] const Driver& driver();

// A driver function that only some programs need of us, by the name that cuda.h gives it.
#define REPRISE_CUDA(name) REPRISE_CUDA_SYMBOL(name)
#define REPRISE_CUDA_SYMBOL(symbol)                                             \
  ([] {                                                                         \
    static void* const found = required_symbol(api::Library::kDriver, #symbol); \
    return reinterpret_cast<decltype(&::symbol)>(found);                        \
  }())

// Makes the application's own call, with its own arguments.
using Issue = FunctionRef<CUresult()>;

// Returns the result of a driver call from the enclosing function, unless it is success.
#define REPRISE_TRY_CUDA(...)                                                      \
  do {                                                                             \
    if (const CUresult reprise_code = (__VA_ARGS__); reprise_code != CUDA_SUCCESS) \
      return reprise_code;                                                         \
  } while (false)

// Makes a context current while it lives. A null context leaves the current one.
class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context)
      : pushed_(context != nullptr && driver().cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() {
    CUcontext popped = nullptr;
    if (pushed_) driver().cuCtxPopCurrent(&popped);
  }

 private:
  bool pushed_;
};

// Null if there is none.
[[nodiscard]] CUcontext current_context();

}  // namespace reprise::interceptor
