#include "cpu_device/shared/error_text.h"

#include <driver_types.h>

#include <utility>

namespace reprise::cpu {

const char* error_description(int code, const char* fallback) {
  static constexpr std::pair<int, const char*> kDescriptions[] = {
      {cudaSuccess, "no error"},
      {cudaErrorInvalidValue, "invalid argument"},
      {cudaErrorMemoryAllocation, "out of memory"},
      {cudaErrorInitializationError, "initialization error"},
      {cudaErrorInvalidConfiguration, "invalid configuration argument"},
      {cudaErrorInvalidPitchValue, "invalid pitch argument"},
      {cudaErrorInvalidSymbol, "invalid device symbol"},
      {cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"},
      {cudaErrorInvalidDeviceFunction, "invalid device function"},
      {cudaErrorNoDevice, "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "invalid device ordinal"},
      {cudaErrorInvalidKernelImage, "device kernel image is invalid"},
      {cudaErrorDeviceUninitialized, "invalid device context"},
      {cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"},
      {cudaErrorInvalidPtx, "a PTX JIT compilation failed"},
      {cudaErrorInvalidResourceHandle, "invalid resource handle"},
      {cudaErrorSymbolNotFound, "named symbol not found"},
      {cudaErrorNotReady, "device not ready"},
      {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
      {cudaErrorLaunchOutOfResources, "too many resources requested for launch"},
      {cudaErrorContextIsDestroyed, "context is destroyed"},
      {cudaErrorAssert, "device-side assert triggered"},
      {cudaErrorMisalignedAddress, "misaligned address"},
      {cudaErrorLaunchFailure, "unspecified launch failure"},
      {cudaErrorNotPermitted, "operation not permitted"},
      {cudaErrorNotSupported, "operation not supported"},
      {cudaErrorUnknown, "unknown error"},
  };
  for (const auto& [known, description] : kDescriptions) {
    if (known == code) return description;
  }
  return fallback;
}

}  // namespace reprise::cpu
