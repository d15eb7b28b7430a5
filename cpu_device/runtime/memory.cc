// Runtime API: allocating, copying and filling memory.

#include <iterator>
#include <optional>

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

namespace {

// Empty for the synchronous form of a call.
using AsyncStream = std::optional<cudaStream_t>;

// The runtime, unlike the driver, accepts a request for nothing.
Code allocate_nothing(void** pointer) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  *pointer = nullptr;
  return cudaSuccess;
}

Code copy(void* to, const void* from, size_t size, cudaMemcpyKind kind, AsyncStream async) {
  if (size == 0) return cudaSuccess;
  const CUdeviceptr target = address_of(to);
  const CUdeviceptr source = address_of(from);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return async ? DRIVER(cuMemcpyHtoDAsync)(target, from, size, *async)
                   : DRIVER(cuMemcpyHtoD)(target, from, size);
    case cudaMemcpyDeviceToHost:
      return async ? DRIVER(cuMemcpyDtoHAsync)(to, source, size, *async)
                   : DRIVER(cuMemcpyDtoH)(to, source, size);
    case cudaMemcpyDeviceToDevice:
      return async ? DRIVER(cuMemcpyDtoDAsync)(target, source, size, *async)
                   : DRIVER(cuMemcpyDtoD)(target, source, size);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return async ? DRIVER(cuMemcpyAsync)(target, source, size, *async)
                   : DRIVER(cuMemcpy)(target, source, size);
  }
  return cudaErrorInvalidMemcpyDirection;
}

Code copy_2d(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width_bytes,
             size_t height, cudaMemcpyKind kind, AsyncStream async) {
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (width_bytes == 0 || height == 0) return cudaSuccess;
  if (width_bytes > to_pitch || width_bytes > from_pitch) return cudaErrorInvalidPitchValue;
  const CUDA_MEMCPY2D description{.srcMemoryType = memory_type(kind, cudaMemcpyHostToDevice),
                                  .srcHost = from,
                                  .srcDevice = address_of(from),
                                  .srcPitch = from_pitch,
                                  .dstMemoryType = memory_type(kind, cudaMemcpyDeviceToHost),
                                  .dstHost = to,
                                  .dstDevice = address_of(to),
                                  .dstPitch = to_pitch,
                                  .WidthInBytes = width_bytes,
                                  .Height = height};
  return async ? DRIVER(cuMemcpy2DAsync)(&description, *async)
               : DRIVER(cuMemcpy2DUnaligned)(&description);
}

Code locate_in_symbol(const void* symbol, size_t offset, size_t size, void*& address) {
  size_t symbol_bytes = 0;
  RETURN_IF_FAILED(cudaGetSymbolAddress(&address, symbol));
  RETURN_IF_FAILED(cudaGetSymbolSize(&symbol_bytes, symbol));
  if (offset > symbol_bytes || size > symbol_bytes - offset) return cudaErrorInvalidValue;
  address = static_cast<char*>(address) + offset;
  return cudaSuccess;
}

Code copy_to_symbol(const void* symbol, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind, AsyncStream async) {
  if (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyHostToHost) {
    return cudaErrorInvalidMemcpyDirection;
  }
  void* to = nullptr;
  RETURN_IF_FAILED(locate_in_symbol(symbol, offset, size, to));
  return copy(to, from, size, kind, async);
}

Code copy_from_symbol(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                      AsyncStream async) {
  if (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyHostToHost) {
    return cudaErrorInvalidMemcpyDirection;
  }
  void* from = nullptr;
  RETURN_IF_FAILED(locate_in_symbol(symbol, offset, size, from));
  return copy(to, from, size, kind, async);
}

Code describe_pointer(cudaPointerAttributes* result, const void* pointer) {
  if (result == nullptr) return cudaErrorInvalidValue;
  *result = {};
  unsigned type = 0;
  unsigned is_managed = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
      CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&type, &is_managed, &result->device, &result->devicePointer,
                    &result->hostPointer};
  RETURN_IF_FAILED(
      DRIVER(cuPointerGetAttributes)(std::size(values), attributes, values, address_of(pointer)));
  result->type = is_managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return cudaSuccess;
}

CUmemLocation for_driver(cudaMemLocation location) {
  return {static_cast<CUmemLocationType>(location.type), location.id};
}

}  // namespace

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return IN_CONTEXT(DRIVER(cuMemGetInfo)(free_bytes, total_bytes));
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  if (size == 0) return IN_CONTEXT(allocate_nothing(pointer));
  return IN_CONTEXT(DRIVER(cuMemAlloc)(as_address(pointer), size));
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width_bytes, size_t height) {
  if (pitch == nullptr) return finish(cudaErrorInvalidValue);
  *pitch = 0;
  if (width_bytes == 0 || height == 0) return IN_CONTEXT(allocate_nothing(pointer));
  return IN_CONTEXT(
      DRIVER(cuMemAllocPitch)(as_address(pointer), pitch, width_bytes, height, sizeof(int)));
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuMemAllocManaged)(as_address(pointer), size, flags));
}

cudaError_t cudaMemAdvise(const void* pointer, size_t size, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return IN_CONTEXT(DRIVER(cuMemAdvise)(address_of(pointer), size,
                                        static_cast<CUmem_advise>(advice), for_driver(location)));
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t size, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return IN_CONTEXT(
      DRIVER(cuMemPrefetchAsync)(address_of(pointer), size, for_driver(location), flags, stream));
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t size,
                                     unsigned flags) {
  return IN_CONTEXT(DRIVER(cuStreamAttachMemAsync)(stream, address_of(pointer), size, flags));
}

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuMemAllocAsync)(as_address(pointer), size, stream));
}

cudaError_t cudaFree(void* pointer) {
  return IN_CONTEXT(pointer == nullptr ? CUDA_SUCCESS : DRIVER(cuMemFree)(address_of(pointer)));
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuMemFreeAsync)(address_of(pointer), stream));
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  if (size == 0) return IN_CONTEXT(allocate_nothing(pointer));
  return IN_CONTEXT(DRIVER(cuMemHostAlloc)(pointer, size, flags));
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  return IN_CONTEXT(pointer == nullptr ? CUDA_SUCCESS : DRIVER(cuMemFreeHost)(pointer));
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuMemHostRegister)(pointer, size, flags));
}

cudaError_t cudaHostUnregister(void* pointer) {
  return IN_CONTEXT(DRIVER(cuMemHostUnregister)(pointer));
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuMemHostGetDevicePointer)(as_address(on_device), on_host, flags));
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return IN_CONTEXT(DRIVER(cuMemHostGetFlags)(flags, pointer));
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return WITH_DRIVER(describe_pointer(attributes, pointer));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return IN_CONTEXT(
      DRIVER(cuIpcGetMemHandle)(reinterpret_cast<CUipcMemHandle*>(handle), address_of(pointer)));
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return IN_CONTEXT(copy(to, from, size, kind, std::nullopt));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return IN_CONTEXT(copy(to, from, size, kind, stream));
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width_bytes, size_t height, cudaMemcpyKind kind) {
  return IN_CONTEXT(
      copy_2d(to, to_pitch, from, from_pitch, width_bytes, height, kind, std::nullopt));
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width_bytes, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return IN_CONTEXT(copy_2d(to, to_pitch, from, from_pitch, width_bytes, height, kind, stream));
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
  return IN_CONTEXT(copy_to_symbol(symbol, from, size, offset, kind, std::nullopt));
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return IN_CONTEXT(copy_to_symbol(symbol, from, size, offset, kind, stream));
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
  return IN_CONTEXT(copy_from_symbol(to, symbol, size, offset, kind, std::nullopt));
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return IN_CONTEXT(copy_from_symbol(to, symbol, size, offset, kind, stream));
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return IN_CONTEXT(DRIVER(cuMemsetD8)(address_of(to), value, size));
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuMemsetD8Async)(address_of(to), value, size, stream));
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width_bytes, size_t height) {
  return IN_CONTEXT(DRIVER(cuMemsetD2D8)(address_of(to), pitch, value, width_bytes, height));
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width_bytes, size_t height,
                              cudaStream_t stream) {
  return IN_CONTEXT(
      DRIVER(cuMemsetD2D8Async)(address_of(to), pitch, value, width_bytes, height, stream));
}
