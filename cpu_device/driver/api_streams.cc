// Driver API: streams, events and host functions.

#include <algorithm>

#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

#define FIND_EVENT(name, handle)                  \
  const auto name = driver().events.find(handle); \
  if (!(name)) return CUDA_ERROR_INVALID_HANDLE

namespace {

// What must finish before the stream counts as idle.
std::vector<Marker> outstanding(Stream& stream) {
  std::vector<Marker> markers;
  if (&stream == stream.context.legacy_stream.get()) markers = stream.implicit_predecessors();
  markers.push_back(stream.tail());
  return markers;
}

}  // namespace

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  ENTER(kContext);
  if (handle == nullptr || flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  priority = std::clamp(priority, kGreatestStreamPriority, kLeastStreamPriority);
  return give(handle, driver().streams.add(Stream::create(call.context(), flags, priority)));
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return cuStreamCreateWithPriority(handle, flags, kLeastStreamPriority);
}

CUresult cuStreamDestroy(CUstream handle) {
  ENTER(kNoFault);
  const auto stream = driver().streams.find(handle);
  if (!stream) return CUDA_ERROR_INVALID_HANDLE;
  driver().streams.remove(stream.get());
  stream->retire();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  ENTER(kInit);  // Even after a fault it waits, so that no copy is still writing when it returns.
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(call.find_stream(handle, stream));
  return call.wait_for(outstanding(*stream));
}

CUresult cuStreamQuery(CUstream handle) {
  ENTER_FOR_STREAM(handle);
  for (const Marker& marker : outstanding(*stream)) {
    if (!marker.reached()) return CUDA_ERROR_NOT_READY;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  ENTER_FOR_STREAM(handle);
  return give(flags, stream->flags);
}

CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  ENTER_FOR_STREAM(handle);
  return give(priority, stream->priority);
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  ENTER_FOR_STREAM(handle);
  return give(id, stream->id);
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
  ENTER_FOR_STREAM(handle);
  return give(device, stream->context.device);
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  ENTER_FOR_STREAM(handle);
  return give(context, driver().contexts.handle_of(&stream->context));
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green_context) {
  if (green_context != nullptr) *green_context = nullptr;
  return cuStreamGetCtx(handle, context);
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  ENTER_FOR_STREAM(handle);
  if (function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  stream->submit(call.lock(), {[function, data] {
                   function(data);
                   return CUDA_SUCCESS;
                 }});
  return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                             unsigned flags) {
  ENTER_FOR_STREAM(handle);
  if (callback == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  const auto work = [handle, callback, data] {
    callback(handle, driver().faulted ? driver().sticky_error : CUDA_SUCCESS, data);
    return CUDA_SUCCESS;
  };
  stream->submit(call.lock(), {.work = work, .runs_after_fault = true});
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  ENTER_FOR_STREAM(handle);
  FIND_EVENT(event, event_handle);
  if (flags != CU_EVENT_WAIT_DEFAULT) return CUDA_ERROR_INVALID_VALUE;
  if (event->record) stream->submit(call.lock(), {.after = {event->record->marker}});
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  ENTER(kContext);
  if ((flags & CU_EVENT_INTERPROCESS) != 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (handle == nullptr || flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(handle, driver().events.add(std::make_shared<Event>(Event{&call.context(), flags})));
}

CUresult cuEventDestroy(CUevent handle) {
  ENTER(kNoFault);
  FIND_EVENT(event, handle);
  driver().events.remove(event.get());
  return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent event_handle, CUstream handle, unsigned flags) {
  ENTER_FOR_STREAM(handle);
  FIND_EVENT(event, event_handle);
  if (event->context != &stream->context) return CUDA_ERROR_INVALID_HANDLE;
  if (flags != CU_EVENT_RECORD_DEFAULT) return CUDA_ERROR_INVALID_VALUE;
  const auto time = std::make_shared<Clock::time_point>();
  const auto stamp = [time] {
    *time = Clock::now();
    return CUDA_SUCCESS;
  };
  event->record = {stream->captured ? stream->tail() : stream->submit(call.lock(), {stamp}), time};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventQuery(CUevent handle) {
  ENTER(kNoFault);
  FIND_EVENT(event, handle);
  return !event->record || event->record->marker.reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent handle) {
  ENTER(kNoFault);
  FIND_EVENT(event, handle);
  return event->record ? call.wait_for({event->record->marker}) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  ENTER(kNoFault);
  FIND_EVENT(start, start_handle);
  FIND_EVENT(end, end_handle);
  if (!start->record || !end->record ||
      ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) != 0) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (!start->record->marker.reached() || !end->record->marker.reached()) {
    return CUDA_ERROR_NOT_READY;
  }
  const std::chrono::duration<float, std::milli> elapsed =
      *end->record->time - *start->record->time;
  return give(milliseconds, elapsed.count());
}
