// A sequence in which the device runs work: a stream, named so that any thread can compare it.
#pragma once

#include <atomic>

#include "interceptor/libraries.h"

namespace reprise::interceptor {

struct Queue {
  CUcontext context = nullptr;
  CUstream stream = nullptr;  // Never null: the default streams go by their handles.
  uint64_t owner = 0;         // The thread of a per-thread stream.

  // Unlike a thread's id, never used again: a later thread's stream is not ordered behind it.
  static uint64_t this_thread() {
    static constinit std::atomic<uint64_t> last = 0;
    static thread_local uint64_t own = 0;
    return own != 0 ? own : own = ++last;
  }

  static Queue of(CUcontext context, CUstream stream, bool per_thread) {
    if (stream == nullptr) stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    return {context, stream, stream == CU_STREAM_PER_THREAD ? this_thread() : 0};
  }
  static Queue current(CUstream stream, bool per_thread) {
    return of(current_context(), stream, per_thread);
  }

  // Work may go to a stream of another context than the current one.
  static Queue behind(CUstream stream, bool per_thread) {
    Queue queue = current(stream, per_thread);
    if (!queue.is_default()) (void)REPRISE_CUDA(cuStreamGetCtx)(stream, &queue.context);
    return queue;
  }

  [[nodiscard]] bool is_default() const {
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  }
  // Another thread's own stream has no handle that we could use.
  [[nodiscard]] bool reachable() const {
    return stream != CU_STREAM_PER_THREAD || owner == this_thread();
  }
  bool operator==(const Queue&) const = default;
};

}  // namespace reprise::interceptor
