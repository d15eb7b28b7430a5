// A sequence in which the device runs work: a stream, named so that any thread can compare it.
#pragma once

#include <thread>

#include "interceptor/libraries.h"

namespace reprise::interceptor {

struct Queue {
  CUcontext context = nullptr;
  CUstream stream = nullptr;  // Never null: the default streams go by their handles.
  std::thread::id owner;      // Of a per-thread stream.

  static Queue of(CUcontext context, CUstream stream, bool per_thread) {
    if (stream == nullptr) stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    return {context, stream,
            stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id()};
  }
  static Queue current(CUstream stream, bool per_thread) {
    return of(current_context(), stream, per_thread);
  }

  // Another thread's own stream has no handle that we could use.
  [[nodiscard]] bool reachable() const {
    return stream != CU_STREAM_PER_THREAD || owner == std::this_thread::get_id();
  }
  bool operator==(const Queue&) const = default;
};

}  // namespace reprise::interceptor
