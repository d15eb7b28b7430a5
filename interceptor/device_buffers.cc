#include "interceptor/mpi/device_buffers.h"

#include "interceptor/libraries.h"
#include "interceptor/mpi/errors.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

// The hook of a driver function, as the application would reach it.
#define REPRISE_HOOKED(function, symbol)                                                  \
  ([] {                                                                                   \
    static auto* const hook = reinterpret_cast<decltype(&function)>(own_symbol(#symbol)); \
    return hook;                                                                          \
  }())

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Zero for memory that the driver does not know.
template <typename T>
T attribute_of(const void* pointer, CUpointer_attribute attribute) {
  T value{};
  void* result = &value;
  REPRISE_HOOKED(cuPointerGetAttributes, cuPointerGetAttributes)(1, &attribute, &result,
                                                                 address_of(pointer));
  return value;
}

CUresult copy_and_wait(void* to, const void* from, size_t size_bytes) {
  REPRISE_TRY_CUDA(
      REPRISE_HOOKED(cuMemcpy, cuMemcpy)(address_of(to), address_of(from), size_bytes));
  // An upload from pageable memory may return before the device has the bytes.
  return REPRISE_HOOKED(cuStreamSynchronize, cuStreamSynchronize)(CU_STREAM_LEGACY);
}

}  // namespace

bool is_on_device(const void* address) {
  return uses_driver() &&
         attribute_of<unsigned>(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_DEVICE;
}

void copy_with_device(void* to, const void* from, size_t size_bytes) {
  CUcontext context = nullptr;
  REPRISE_HOOKED(cuCtxGetCurrent, cuCtxGetCurrent)(&context);
  if (context == nullptr) {
    refuse("a device buffer in an MPI call on a thread with no current CUDA context",
           "call cudaSetDevice on that thread first");
  }
  require(copy_and_wait(to, from, size_bytes) == CUDA_SUCCESS, MPI_ERR_BUFFER);
}

}  // namespace reprise::interceptor
