// Runtime API: streams and events. Their handles and flags are the driver's.

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuStreamCreate)(stream, flags));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return IN_CONTEXT(DRIVER(cuStreamCreateWithPriority)(stream, flags, priority));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuStreamDestroy)(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuStreamSynchronize)(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuStreamQuery)(stream));
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return IN_CONTEXT(DRIVER(cuStreamGetFlags)(stream, flags));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return IN_CONTEXT(DRIVER(cuStreamGetPriority)(stream, priority));
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return IN_CONTEXT(DRIVER(cuStreamGetId)(stream, id));
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return IN_CONTEXT(DRIVER(cuStreamGetDevice)(stream, device));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuStreamWaitEvent)(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return IN_CONTEXT(DRIVER(cuLaunchHostFunc)(stream, function, data));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
  // The two types of callback differ only in which enumeration holds the error's number.
  const auto same = reinterpret_cast<CUstreamCallback>(callback);
  return IN_CONTEXT(DRIVER(cuStreamAddCallback)(stream, same, data, flags));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return IN_CONTEXT(DRIVER(cuStreamBeginCapture)(stream, static_cast<CUstreamCaptureMode>(mode)));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return IN_CONTEXT(
      DRIVER(cuStreamIsCapturing)(stream, reinterpret_cast<CUstreamCaptureStatus*>(status)));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuEventCreate)(event, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return IN_CONTEXT(DRIVER(cuEventDestroy)(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuEventRecord)(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuEventRecordWithFlags)(event, stream, flags));
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return IN_CONTEXT(DRIVER(cuEventQuery)(event)); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return IN_CONTEXT(DRIVER(cuEventSynchronize)(event));
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return IN_CONTEXT(DRIVER(cuEventElapsedTime)(milliseconds, start, end));
}
