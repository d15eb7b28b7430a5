#include "interceptor/hooks/graphs.h"

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {

CUresult open_capture(CUstream stream, bool per_thread, Issue issue) {
  return in_turn([&](Device& device) {
    // The last chance to close the region while its work can still be replayed.
    REPRISE_TRY_CUDA(device.work.settle());
    REPRISE_TRY_CUDA(issue());
    device.captures.add(Queue::current(stream, per_thread));
    session().gate.pin();
    return CUDA_SUCCESS;
  });
}

CUresult close_capture(CUstream stream, bool per_thread, Issue issue) {
  return in_turn([&](Device& device) {
    const CUresult result = issue();
    // Some errors end the capture, and others leave it open.
    if (device.captures.takes(stream, per_thread)) return result;
    const Queue own = Queue::current(stream, per_thread);
    forget_captures([&](const Queue& origin) {
      return own.stream == CU_STREAM_PER_THREAD ? origin == own : origin.stream == own.stream;
    });
    return result;
  });
}

void forget_captures(FunctionRef<bool(const Queue& origin)> ended) {
  Session& own = session();
  for (size_t count = own.device.captures.remove(ended); count > 0; --count) own.gate.unpin();
}

}  // namespace reprise::interceptor::hooks
