// Driver API: finding functions and error texts, and the older versions still in common use.

#include <cstring>
#include <string_view>

#include "cpu_device/driver/entry_points.h"
#include "cpu_device/shared/entry.h"
#include "cpu_device/shared/error_text.h"
#include "cpu_device/shared/headers.h"
#include "cpu_device/shared/loaded.h"

using namespace reprise::cpu;

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *name = error_name(error);
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  RETURN_IF_FAILED(cuGetErrorName(error, text));
  *text = error_description(error, *text);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  if (symbol == nullptr || function == nullptr || version > CUDA_VERSION ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  *function = nullptr;
  for (const EntryPoint& entry : entry_points()) {
    if (std::strcmp(entry.base_name, symbol) != 0 || (entry.per_thread && !per_thread)) continue;
    if (entry.version <= version) *function = reinterpret_cast<void*>(entry.function);
    outcome = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                   : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  if (status != nullptr) *status = outcome;
  return CUDA_SUCCESS;
}

// NVIDIA's runtime asks for these private tables first of all.
CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  // NVRTC asks for this one, and compiles all the same when told it is not there.
  constexpr std::string_view kForCompilers =
      "\xda\x91\x51\xd3\x3a\xe6\xcc\x41\xa5\xc0\x4f\x26\xd5\x33\xe3\x28";
  if (table == nullptr || id == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *table = nullptr;
  if (std::string_view(id->bytes, sizeof id->bytes) == kForCompilers)
    return CUDA_ERROR_NOT_SUPPORTED;
  if (hides_device()) return CUDA_ERROR_NO_DEVICE;
  unimplemented(
      "cuGetExportTable, which NVIDIA's libraries and a static CUDA runtime need: build with `nvcc "
      "-cudart shared`");
}

#undef cuGetProcAddress
#undef cuDeviceGetUuid
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxSetFlags
#undef cuEventElapsedTime

REPRISE_EXPORT CUresult cuGetProcAddress(const char* symbol, void** function, int version,
                                         cuuint64_t flags) {
  RETURN_IF_FAILED(cuGetProcAddress_v2(symbol, function, version, flags, nullptr));
  return *function == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

REPRISE_EXPORT CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return cuDeviceGetUuid_v2(uuid, device);
}

REPRISE_EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return cuDevicePrimaryCtxRelease_v2(device);
}

REPRISE_EXPORT CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return cuDevicePrimaryCtxReset_v2(device);
}

REPRISE_EXPORT CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return cuDevicePrimaryCtxSetFlags_v2(device, flags);
}

REPRISE_EXPORT CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

REPRISE_EXPORT CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return cuCtxCreate_v4(context, nullptr, flags, device);
}

REPRISE_EXPORT CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* affinities,
                                       int count, unsigned flags, CUdevice device) {
  CUctxCreateParams params{affinities, count, nullptr};
  return cuCtxCreate_v4(context, &params, flags, device);
}
