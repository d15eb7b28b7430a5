// Runtime API: allocating, copying and filling memory in three dimensions.

#include "cpu_device/runtime/volumes.h"

#include <optional>

using namespace reprise::cpu;

namespace {

// Empty for the synchronous form of a call.
using AsyncStream = std::optional<cudaStream_t>;

bool is_empty(cudaExtent extent) {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

Code check_box(const cudaPitchedPtr& memory, cudaPos corner, cudaExtent extent) {
  if (extent.width > memory.pitch) return cudaErrorInvalidPitchValue;
  const bool has_slices = extent.depth > 1 || corner.z > 0;
  const bool fits =
      corner.x <= memory.pitch - extent.width &&
      (!has_slices || (extent.height <= memory.ysize && corner.y <= memory.ysize - extent.height));
  return fits ? cudaSuccess : cudaErrorInvalidValue;
}

Code copy_3d(const cudaMemcpy3DParms* p, AsyncStream async) {
  return with_copy_3d(p, [&](const CUDA_MEMCPY3D* own) -> Code {
    return async ? DRIVER(cuMemcpy3DAsync)(own, *async) : DRIVER(cuMemcpy3D)(own);
  });
}

// The driver has no such call.
Code fill_3d(cudaPitchedPtr memory, int value, cudaExtent extent, AsyncStream async) {
  if (is_empty(extent)) return cudaSuccess;
  if (check_box(memory, {}, extent) != cudaSuccess) return cudaErrorInvalidValue;
  if (extent.height == memory.ysize) extent = {extent.width, extent.height * extent.depth, 1};
  for (size_t slice = 0; slice < extent.depth; ++slice) {
    char* start = static_cast<char*>(memory.ptr) + slice * memory.ysize * memory.pitch;
    RETURN_IF_FAILED(
        async ? cudaMemset2DAsync(start, memory.pitch, value, extent.width, extent.height, *async)
              : cudaMemset2D(start, memory.pitch, value, extent.width, extent.height));
  }
  return cudaSuccess;
}

}  // namespace

Code reprise::cpu::with_copy_3d(const cudaMemcpy3DParms* p,
                                FunctionRef<Code(const CUDA_MEMCPY3D*)> use) {
  if (p == nullptr || p->srcArray != nullptr || p->dstArray != nullptr)
    return cudaErrorInvalidValue;
  if (p->kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (!is_empty(p->extent)) {
    RETURN_IF_FAILED(check_box(p->srcPtr, p->srcPos, p->extent));
    RETURN_IF_FAILED(check_box(p->dstPtr, p->dstPos, p->extent));
  }
  const CUDA_MEMCPY3D description{.srcXInBytes = p->srcPos.x,
                                  .srcY = p->srcPos.y,
                                  .srcZ = p->srcPos.z,
                                  .srcMemoryType = memory_type(p->kind, cudaMemcpyHostToDevice),
                                  .srcHost = p->srcPtr.ptr,
                                  .srcDevice = address_of(p->srcPtr.ptr),
                                  .srcPitch = p->srcPtr.pitch,
                                  .srcHeight = p->srcPtr.ysize,
                                  .dstXInBytes = p->dstPos.x,
                                  .dstY = p->dstPos.y,
                                  .dstZ = p->dstPos.z,
                                  .dstMemoryType = memory_type(p->kind, cudaMemcpyDeviceToHost),
                                  .dstHost = p->dstPtr.ptr,
                                  .dstDevice = address_of(p->dstPtr.ptr),
                                  .dstPitch = p->dstPtr.pitch,
                                  .dstHeight = p->dstPtr.ysize,
                                  .WidthInBytes = p->extent.width,
                                  .Height = p->extent.height,
                                  .Depth = p->extent.depth};
  return use(&description);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* memory, cudaExtent extent) {
  size_t rows = 0;
  if (memory == nullptr) return finish(cudaErrorInvalidValue);
  if (__builtin_mul_overflow(extent.height, extent.depth, &rows))
    return finish(cudaErrorMemoryAllocation);
  *memory = {.xsize = extent.width, .ysize = extent.height};
  return cudaMallocPitch(&memory->ptr, &memory->pitch, extent.width, rows);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* description) {
  return IN_CONTEXT(copy_3d(description, std::nullopt));
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* description, cudaStream_t stream) {
  return IN_CONTEXT(copy_3d(description, stream));
}

cudaError_t cudaMemset3D(cudaPitchedPtr memory, int value, cudaExtent extent) {
  return IN_CONTEXT(fill_3d(memory, value, extent, std::nullopt));
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr memory, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return IN_CONTEXT(fill_3d(memory, value, extent, stream));
}
