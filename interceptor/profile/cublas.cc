// A library that only `reprise profile` preloads, to time the application's calls of cuBLAS.
//
// Every parameter of these functions is an integer or a pointer, so one wrapper that passes on more
// words than any of them takes serves all, in any version of cuBLAS.

#include <dlfcn.h>

#include <atomic>
#include <cstdint>

#include "interceptor/profile/outside_calls.h"

namespace {

constexpr int kNotInitialized = 1;  // A cublasStatus_t.

// After the six that come in registers.
struct StackWords {
  uintptr_t words[24];
};
using Function = int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                         StackWords);

// A library that was loaded for one module alone is not among those that come after us.
Function find(const char* symbol, const void* caller, const void* wrapper) {
  void* found = dlsym(RTLD_NEXT, symbol);
  Dl_info object{};
  if (found == nullptr && dladdr(caller, &object) != 0) {
    if (void* module = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
      found = dlsym(module, symbol);
  }
  return found == wrapper ? nullptr : reinterpret_cast<Function>(found);
}

}  // namespace

#define REPRISE_TIMED(symbol)                                                                 \
  extern "C" [[gnu::visibility("default")]] int symbol(uintptr_t a, uintptr_t b, uintptr_t c, \
                                                       uintptr_t d, uintptr_t e, uintptr_t f, \
                                                       StackWords rest) {                     \
    static std::atomic<Function> real;                                                        \
    if (real == nullptr)                                                                      \
      real = find(#symbol, __builtin_return_address(0), reinterpret_cast<void*>(&symbol));    \
    if (real == nullptr) return kNotInitialized;                                              \
    int status = 0;                                                                           \
    reprise_time_call(#symbol, [&] { status = real.load()(a, b, c, d, e, f, rest); });        \
    return status;                                                                            \
  }

#define REPRISE_TIMED_FLOATS(name) REPRISE_TIMED(cublasS##name) REPRISE_TIMED(cublasD##name)

REPRISE_TIMED_FLOATS(gemm_v2)
REPRISE_TIMED_FLOATS(gemmBatched)
REPRISE_TIMED_FLOATS(gemmStridedBatched)
REPRISE_TIMED_FLOATS(gemv_v2)
REPRISE_TIMED_FLOATS(ger_v2)
REPRISE_TIMED_FLOATS(geam)
REPRISE_TIMED_FLOATS(syrk_v2)
REPRISE_TIMED_FLOATS(trsm_v2)
REPRISE_TIMED_FLOATS(axpy_v2)
REPRISE_TIMED_FLOATS(scal_v2)
REPRISE_TIMED_FLOATS(dot_v2)
REPRISE_TIMED_FLOATS(nrm2_v2)
REPRISE_TIMED(cublasHgemm)
REPRISE_TIMED(cublasSgemmEx)
REPRISE_TIMED(cublasGemmEx)
REPRISE_TIMED(cublasGemmBatchedEx)
REPRISE_TIMED(cublasGemmStridedBatchedEx)
REPRISE_TIMED(cublasLtMatmul)
