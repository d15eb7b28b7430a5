// Runtime API: devices and their contexts.

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

namespace {

// Fields that are not set here describe features that the device lacks, and stay 0.
Code get_properties(cudaDeviceProp* p, int device) {
  if (p == nullptr) return cudaErrorInvalidValue;
  *p = {};
  RETURN_IF_FAILED(DRIVER(cuDeviceGetName)(p->name, sizeof p->name, device));
  RETURN_IF_FAILED(DRIVER(cuDeviceGetUuid)(&p->uuid, device));
  RETURN_IF_FAILED(DRIVER(cuDeviceTotalMem)(&p->totalGlobalMem, device));
  Code code = cudaSuccess;
  const auto get = [&](auto& field, cudaDeviceAttr attribute) {
    int value = 0;
    if (code == cudaSuccess) code = cudaDeviceGetAttribute(&value, attribute, device);
    field = value;
  };
  get(p->major, cudaDevAttrComputeCapabilityMajor);
  get(p->minor, cudaDevAttrComputeCapabilityMinor);
  get(p->multiProcessorCount, cudaDevAttrMultiProcessorCount);
  get(p->warpSize, cudaDevAttrWarpSize);
  get(p->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  for (int axis = 0; axis < 3; ++axis) {
    get(p->maxThreadsDim[axis], static_cast<cudaDeviceAttr>(cudaDevAttrMaxBlockDimX + axis));
    get(p->maxGridSize[axis], static_cast<cudaDeviceAttr>(cudaDevAttrMaxGridDimX + axis));
  }
  get(p->sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  get(p->sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  get(p->sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  get(p->maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  get(p->maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  get(p->regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  get(p->regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  get(p->totalConstMem, cudaDevAttrTotalConstantMemory);
  get(p->memPitch, cudaDevAttrMaxPitch);
  get(p->textureAlignment, cudaDevAttrTextureAlignment);
  get(p->memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  get(p->l2CacheSize, cudaDevAttrL2CacheSize);
  get(p->pciBusID, cudaDevAttrPciBusId);
  get(p->asyncEngineCount, cudaDevAttrAsyncEngineCount);
  get(p->concurrentKernels, cudaDevAttrConcurrentKernels);
  get(p->cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  get(p->streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  get(p->unifiedAddressing, cudaDevAttrUnifiedAddressing);
  get(p->managedMemory, cudaDevAttrManagedMemory);
  get(p->canMapHostMemory, cudaDevAttrCanMapHostMemory);
  get(p->hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  get(p->canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  return code;
}

Code set_flags(unsigned flags) {
  int device = 0;
  RETURN_IF_FAILED(current_device(device));
  return DRIVER(cuDevicePrimaryCtxSetFlags)(device, flags);
}

Code get_flags(unsigned* flags) {
  int device = 0;
  int active = 0;
  RETURN_IF_FAILED(current_device(device));
  RETURN_IF_FAILED(DRIVER(cuDevicePrimaryCtxGetState)(device, flags, &active));
  *flags |= cudaDeviceMapHost;
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return finish(cudaErrorInvalidValue);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  return finish(DRIVER(cuDriverGetVersion)(version));
}

cudaError_t cudaGetDeviceCount(int* count) { return WITH_DRIVER(DRIVER(cuDeviceGetCount)(count)); }

cudaError_t cudaSetDevice(int device) { return WITH_DRIVER(select_device(device)); }

cudaError_t cudaGetDevice(int* device) {
  return device == nullptr ? finish(cudaErrorInvalidValue) : WITH_DRIVER(current_device(*device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return WITH_DRIVER(get_properties(properties, device));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return WITH_DRIVER(
      DRIVER(cuDeviceGetAttribute)(value, static_cast<CUdevice_attribute>(attribute), device));
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int capacity, int device) {
  return WITH_DRIVER(DRIVER(cuDeviceGetPCIBusId)(id, capacity, device));
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return WITH_DRIVER(DRIVER(cuDeviceCanAccessPeer)(can_access, device, peer));
}

cudaError_t cudaSetDeviceFlags(unsigned flags) { return WITH_DRIVER(set_flags(flags)); }

cudaError_t cudaGetDeviceFlags(unsigned* flags) { return WITH_DRIVER(get_flags(flags)); }

cudaError_t cudaDeviceReset() { return WITH_DRIVER(reset_device()); }

cudaError_t cudaDeviceSynchronize() { return IN_CONTEXT(DRIVER(cuCtxSynchronize)()); }

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return IN_CONTEXT(DRIVER(cuCtxGetLimit)(value, static_cast<CUlimit>(limit)));
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return IN_CONTEXT(DRIVER(cuCtxSetLimit)(static_cast<CUlimit>(limit), value));
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return IN_CONTEXT(DRIVER(cuCtxGetCacheConfig)(reinterpret_cast<CUfunc_cache*>(config)));
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache config) {
  return IN_CONTEXT(DRIVER(cuCtxSetCacheConfig)(static_cast<CUfunc_cache>(config)));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return IN_CONTEXT(DRIVER(cuCtxGetStreamPriorityRange)(least, greatest));
}

// No profiler can attach, and without one these do nothing.
REPRISE_EXPORT cudaError_t cudaProfilerStart() { return IN_CONTEXT(cudaSuccess); }
REPRISE_EXPORT cudaError_t cudaProfilerStop() { return IN_CONTEXT(cudaSuccess); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && PerThreadScope::active())
    flags = cudaEnablePerThreadDefaultStream;
  return WITH_DRIVER(DRIVER(cuGetProcAddress)(
      symbol, function, version, flags, reinterpret_cast<CUdriverProcAddressQueryResult*>(status)));
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(symbol, function, CUDART_VERSION, flags, status);
}
