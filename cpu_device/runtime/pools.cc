// Runtime API: memory pools. Their handles, properties and attributes are the driver's.

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return IN_CONTEXT(DRIVER(cuDeviceGetDefaultMemPool)(pool, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return IN_CONTEXT(DRIVER(cuDeviceGetMemPool)(pool, device));
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return IN_CONTEXT(DRIVER(cuDeviceSetMemPool)(device, pool));
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return IN_CONTEXT(
      DRIVER(cuMemPoolCreate)(pool, reinterpret_cast<const CUmemPoolProps*>(properties)));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return IN_CONTEXT(DRIVER(cuMemPoolDestroy)(pool));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t kept_bytes) {
  return IN_CONTEXT(DRIVER(cuMemPoolTrimTo)(pool, kept_bytes));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return IN_CONTEXT(
      DRIVER(cuMemPoolGetAttribute)(pool, static_cast<CUmemPool_attribute>(attribute), value));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return IN_CONTEXT(
      DRIVER(cuMemPoolSetAttribute)(pool, static_cast<CUmemPool_attribute>(attribute), value));
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuMemAllocFromPoolAsync)(as_address(pointer), size, pool, stream));
}
