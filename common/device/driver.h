// The CUDA driver, loaded at run time: a typed pointer for each entry point that we call ourselves.
//
// Members are named through cuda.h's macros, so `driver.cuMemAlloc(...)` calls cuMemAlloc_v2 just
// as a linked program would. None is null after load(), and the library is never unloaded.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <string>
#include <string_view>

#include "common/base/result.h"

// clang-format off
#define REPRISE_DRIVER_REQUIRED(X) \
  X(cuInit) X(cuGetErrorName) X(cuGetProcAddress) \
  X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetAttribute) X(cuDeviceGetUuid) \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxGetState) \
  X(cuCtxGetCurrent) X(cuCtxSetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
  X(cuCtxGetDevice) X(cuCtxSynchronize) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemHostAlloc) X(cuMemFreeHost) \
  X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyDtoD) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) \
  X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async) \
  X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease) \
  X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle) \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAllocationGranularity) \
  X(cuModuleLoadData) X(cuModuleGetFunction) X(cuModuleUnload) \
  X(cuLaunchKernel) X(cuFuncGetAttribute)

// Where the driver lacks one of these, calling it returns CUDA_ERROR_NOT_SUPPORTED.
#define REPRISE_DRIVER_OPTIONAL(X) \
  X(cuDriverGetVersion) X(cuDeviceGetName) X(cuDeviceCanAccessPeer) X(cuLaunchKernelEx) \
  X(cuMemAllocAsync) X(cuStreamBeginCapture) X(cuStreamEndCapture) \
  X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) \
  X(cuFuncGetName) X(cuFuncGetParamInfo) \
  X(cuKernelGetName) X(cuKernelGetParamInfo) X(cuKernelGetAttribute) \
  X(cuCheckpointProcessLock) X(cuCheckpointProcessCheckpoint) \
  X(cuCheckpointProcessRestore) X(cuCheckpointProcessUnlock)
// clang-format on

namespace reprise {

struct Driver {
  // Opens libcuda.so.1 and finds each symbol with `lookup`. Does not call cuInit.
  static Result<Driver> load(void* (*lookup)(void* handle, const char* symbol) = dlsym);

  // Success, or "`what`: " and the name of the error.
  Status check(CUresult result, std::string_view what) const;
  // "CUDA_ERROR_OUT_OF_MEMORY", or the number if the driver has no name for it.
  [[nodiscard]] std::string name_of(CUresult result) const;
  // In hexadecimal. Unlike its ordinal, it is the same in every process. Empty on failure.
  [[nodiscard]] std::string uuid_of(CUdevice device) const;

  void* library = nullptr;  // From dlopen.

#define REPRISE_DRIVER_MEMBER(name) decltype(&::name) name = nullptr;
  REPRISE_DRIVER_REQUIRED(REPRISE_DRIVER_MEMBER)
  REPRISE_DRIVER_OPTIONAL(REPRISE_DRIVER_MEMBER)
#undef REPRISE_DRIVER_MEMBER
};

// Maps the memory that another process exported as `fd` at reserved addresses, for `device` to use.
CUresult map_shared(const Driver& driver, int fd, CUdeviceptr address, size_t size_bytes,
                    int device);

}  // namespace reprise
