#include "cpu_device/runtime/call.h"

#include <map>
#include <mutex>

#include "cpu_device/shared/error_text.h"
#include "cpu_device/shared/loaded.h"

namespace reprise::cpu {
namespace {

struct PrimaryContexts {
  std::mutex mutex;
  std::map<int, CUcontext> retained;
  // Reset, perhaps while current in other threads, and to be retained again at their next use.
  std::map<CUcontext, int> reset;
};

PrimaryContexts& primary_contexts() {
  static PrimaryContexts& instance = *new PrimaryContexts;  // Exit handlers still use it.
  return instance;
}

thread_local cudaError_t last_error = cudaSuccess;

bool is_sticky(cudaError_t error) {
  return error == cudaErrorIllegalAddress || error == cudaErrorMisalignedAddress ||
         error == cudaErrorAssert || error == cudaErrorLaunchFailure;
}

}  // namespace

Code start_driver() {
  // The driver would say the same, but a process that has asked it is its rank's one CUDA process.
  static const Code result = hides_device() ? CUDA_ERROR_NO_DEVICE : DRIVER(cuInit)(0);
  return result;
}

Code select_device(int device) {
  PrimaryContexts& contexts = primary_contexts();
  const std::lock_guard lock(contexts.mutex);
  if (!contexts.retained.contains(device)) {
    CUdevice handle = 0;
    CUcontext context = nullptr;
    RETURN_IF_FAILED(DRIVER(cuDeviceGet)(&handle, device));
    RETURN_IF_FAILED(DRIVER(cuDevicePrimaryCtxRetain)(&context, handle));
    contexts.retained[device] = context;
    contexts.reset.erase(context);
  }
  return DRIVER(cuCtxSetCurrent)(contexts.retained[device]);
}

Code bind_context() {
  RETURN_IF_FAILED(start_driver());
  CUcontext context = nullptr;
  RETURN_IF_FAILED(DRIVER(cuCtxGetCurrent)(&context));
  int device = 0;
  if (context != nullptr) {
    PrimaryContexts& contexts = primary_contexts();
    const std::lock_guard lock(contexts.mutex);
    const auto found = contexts.reset.find(context);
    if (found == contexts.reset.end()) return cudaSuccess;
    device = found->second;
  }
  return select_device(device);
}

Code current_device(int& device) {
  CUcontext context = nullptr;
  RETURN_IF_FAILED(DRIVER(cuCtxGetCurrent)(&context));
  device = 0;
  return context == nullptr ? CUDA_SUCCESS : DRIVER(cuCtxGetDevice)(&device);
}

Code reset_device() {
  int device = 0;
  RETURN_IF_FAILED(current_device(device));
  RETURN_IF_FAILED(DRIVER(cuDevicePrimaryCtxReset)(device));
  PrimaryContexts& contexts = primary_contexts();
  const std::lock_guard lock(contexts.mutex);
  if (const auto entry = contexts.retained.extract(device)) contexts.reset[entry.mapped()] = device;
  return cudaSuccess;
}

cudaError_t finish(Code code) {
  const auto error = static_cast<cudaError_t>(code);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

}  // namespace reprise::cpu

using namespace reprise::cpu;

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  return is_sticky(last_error) ? last_error : std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = error_name(error);
  return name != nullptr ? name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error_description(error, cudaGetErrorName(error));
}
