// The stream captures that are in progress.
//
// A call on a capturing stream runs nothing, so it goes straight to the driver. Waiting for the
// device can invalidate a capture, so no wait of ours may be made while there is one.
#pragma once

#include <atomic>
#include <vector>

#include "interceptor/device/queue.h"

namespace reprise::interceptor {

class Captures {
 public:
  // From any thread.
  [[nodiscard]] bool any() const { return count_.load() != 0; }
  // Whether a call on this stream would be captured. From any thread.
  [[nodiscard]] bool takes(CUstream stream, bool per_thread) const {
    return any() && is_capturing(Queue::of(nullptr, stream, per_thread).stream);
  }

  // Under the device's turn.
  void add(const Queue& origin);
  // Forgets those that `ended` picks, and says how many they were.
  size_t remove(FunctionRef<bool(const Queue& origin)> ended);

 private:
  static bool is_capturing(CUstream stream);

  std::vector<Queue> origins_;
  std::atomic<size_t> count_ = 0;
};

// While it lives, this thread may make calls that a capture of another stream would forbid.
class RelaxedCaptureMode {
 public:
  explicit RelaxedCaptureMode(const Captures& captures);
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode();

 private:
  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged_;
};

}  // namespace reprise::interceptor
