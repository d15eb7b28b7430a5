// Times work on the device between two events, and records it once it has ended.
//
// It never waits, and an error only costs a span. Under the device's turn.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "interceptor/device/captures.h"
#include "interceptor/profile/recorder.h"

namespace reprise::interceptor {

class DeviceTimer {
 public:
  using Mark = uint64_t;  // 0 for work that is not timed.

  explicit DeviceTimer(const Captures& captures) : captures_(captures) {}

  // Around issuing the work. `span` lacks its times and track.
  [[nodiscard]] Mark begin(const Queue& queue, const msg::Span& span, std::string_view name);
  void end(Mark mark, bool issued);

  [[nodiscard]] uint16_t track_of(const Queue& queue);
  [[nodiscard]] bool idle() const { return pending_.empty(); }
  // Records the work that has ended.
  void collect();
  // Forgets the rest, and gives up all that it holds in contexts.
  void release();

 private:
  struct Pending {
    Queue queue;
    msg::Span span;  // Its times are those at which the events were recorded.
    std::string name;
    CUevent first = nullptr;
    CUevent last = nullptr;
    enum { kOpen, kIssued, kLost } state = kOpen;
  };
  struct Context {
    std::vector<CUevent> spares;
    // Events give only the time between them, so one stands for a known time on the host.
    CUevent origin = nullptr;
    int64_t origin_time = 0;
  };

  // Null on failure.
  CUevent record(const Queue& queue);
  // Makes the span's times relative to the origin, whose own it may correct.
  [[nodiscard]] bool measure(Pending& work, int64_t now);
  void recycle(const Pending& work);

  const Captures& captures_;
  std::deque<Pending> pending_;
  Mark first_mark_ = 1;  // That of the front.
  std::map<CUcontext, Context> contexts_;
  std::vector<Queue> tracks_;
};

}  // namespace reprise::interceptor
