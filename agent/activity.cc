#include "agent/activity.h"

#include <utility>

namespace reprise {
namespace {

using msg::Activity;

constexpr std::chrono::milliseconds kLookPeriod{500};
// Less of a processor than one part in this many is polling, and no work.
constexpr int kIdleParts = 20;

}  // namespace

void ActivityJudge::forget_processes() {
  signs_.reset();
  pulse_.reset();
  probed_ = false;
}

void ActivityJudge::look(const Known& known, FunctionRef<void()> probe, Deadline now) {
  if (std::exchange(steps_, known.steps) != known.steps) {
    activity_ = Activity::kWorking;
    looked_ = now;
    return signs_.reset();
  }
  if (now < looked_ + kLookPeriod) return;
  const ProcessSigns signs = read_process_signs(known.proc_folder);
  if (signs_) activity_ = judge(known, signs, now - looked_);
  signs_ = signs;
  looked_ = now;
  // Questions must not pile up before a process that is stopped.
  if (!known.connected || (probed_ && !pulse_)) return;
  pulse_.reset();
  probed_ = true;
  probe();
}

Activity ActivityJudge::judge(const Known& known, const ProcessSigns& signs,
                              Clock::duration time) const {
  const msg::Pulse pulse =
      known.connected ? pulse_.value_or(msg::Pulse{.in_call = true}) : msg::Pulse{};
  // A driver spins while it waits, so the processor's time says nothing then.
  if (pulse.in_call && pulse.exchanging) return Activity::kWaiting;
  const bool computes = signs.processor_time < signs_->processor_time ||
                        signs.processor_time - signs_->processor_time > time / kIdleParts;
  if (computes || signs.busy || signs.moved_bytes != signs_->moved_bytes) return Activity::kWorking;
  if (signs.stopped) return Activity::kStopped;
  if (known.held || known.in_mpi) return Activity::kWaiting;
  if (pulse.in_call) return Activity::kWorking;  // So the device is.
  return signs.sleeps ? Activity::kSleeping : Activity::kBlocked;
}

}  // namespace reprise
