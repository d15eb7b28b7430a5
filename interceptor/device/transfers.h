// The NCCL operations that may still be running, and whether it is safe to wait behind them.
//
// Such an operation may need its peer to receive something that the application has yet to send. A
// wait that the application did not ask for would then never end. So these waits are bounded, and
// the bound shrinks each time it is reached: a program that does this in every step soon stops
// paying.
#pragma once

#include <map>
#include <vector>

#include "common/base/types.h"
#include "interceptor/device/captures.h"

namespace reprise::interceptor {

class Transfers {
 public:
  explicit Transfers(const Captures& captures) : captures_(captures) {}

  // Around issuing operations, which is done without the device's turn. No wait is safe meanwhile.
  void begin_issue() { ++issuing_; }
  void end_issue() { --issuing_; }
  // An operation has just been issued there.
  CUresult note(const Queue& queue);
  // Without a wait. False during a capture, which a query would spoil.
  [[nodiscard]] bool are_pending() { return issuing_ != 0 || (!captures_.any() && any_running()); }
  // True once none is running, or `queue`, if given, is idle. False if neither comes soon, and
  // during a capture. The caller loses nothing if it learns this `slack` late.
  [[nodiscard]] bool may_wait_for(const Queue* queue, Clock::duration slack = {});

  // A copy or a fill has just been issued there. On a default stream it may be one that looks
  // synchronous and is not, which CUDA-aware MPI makes safe. So staging always waits for those.
  CUresult note_write(const Queue& queue);
  // For a device buffer of an MPI call. Gives a stream of the current context that waits for no
  // other. Copy on it once default_work_running() is false. That covers all the work in blocking
  // streams too, unless it may be behind an operation that does not end.
  CUresult begin_staging(CUstream& stream);
  [[nodiscard]] bool default_work_running() { return any_running(default_marks_); }

  // With the device idle. Gives up what we hold in contexts, and some patience returns.
  void release();

 private:
  struct Mark {
    Queue queue;
    CUevent event = nullptr;
    bool running = false;
  };
  static constexpr Clock::duration kMostPatience = std::chrono::seconds(2);

  static CUresult mark_end(std::vector<Mark>& marks, const Queue& queue);
  static bool any_running(std::vector<Mark>& marks);
  bool any_running() { return any_running(marks_); }

  const Captures& captures_;
  int issuing_ = 0;
  std::vector<Mark> marks_;
  std::vector<Mark> default_marks_;
  std::map<CUcontext, CUstream> staging_streams_;
  Clock::duration patience_ = kMostPatience;
};

}  // namespace reprise::interceptor
