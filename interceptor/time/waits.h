// Makes a blocking call behave as if no freeze had fallen in it.
//
// The kernel's timers count a freeze, so a call may time out early, and a freeze may interrupt it.
// Either way it is made again for the time that is left. A call that no freeze came near is made
// once, and one in which the application handled a signal is interrupted as ever.
#pragma once

#include <algorithm>
#include <cerrno>
#include <optional>

#include "interceptor/time/handlers.h"
#include "interceptor/time/job_time.h"

namespace reprise::time_hooks {

// What has befallen this thread during one call of the application's. Making one never waits.
class Watch {
 public:
  explicit Watch(bool timed)
      : began_(timed ? try_job_time(CLOCK_MONOTONIC).value_or(kUnknown) : kUnknown) {}

  // Whether Reprise may have ended the present attempt. A signal can wake a thread and then be
  // handled by another.
  [[nodiscard]] bool disturbed() const {
    return record().stamp != stamp_ || signal_counts().excused != signals_.excused || is_thawing();
  }
  [[nodiscard]] bool signalled() const { return signal_counts().handled != signals_.handled; }

  // Of `timeout`, counted from the first attempt.
  Time left(Time timeout) {
    if (timeout == 0) return 0;
    const Time now = job_time(CLOCK_MONOTONIC);
    if (began_ == kUnknown) began_ = now;  // The record was stopped then.
    return std::max<Time>(0, timeout - (now - began_));
  }

  void next_attempt() {
    stamp_ = record().stamp;
    signals_.excused = signal_counts().excused;
  }

 private:
  static constexpr Time kUnknown = -1;

  uint32_t stamp_ = record().stamp;
  SignalCounts signals_ = signal_counts();
  Time began_;
};

// A wait for a length of time, by a call that fails with -1 and errno.
class Timeout {
 public:
  explicit Timeout(std::optional<Time> length) : length_(length), watch_(length > 0) {}

  // `attempt` gets the time left, or null to use the application's own argument. It shows a timeout
  // by failing with `expiry`, or if that is 0 by returning 0.
  template <typename Attempt>
  auto wait(int expiry, Attempt attempt) -> decltype(attempt(nullptr)) {
    const int saved_errno = errno;
    timespec rest{};
    for (const timespec* given = nullptr;; errno = saved_errno) {
      const auto result = attempt(given);
      const bool expired = expiry == 0 ? result == 0 : result == -1 && errno == expiry;
      if (!(expired || (result == -1 && errno == EINTR)) || !watch_.disturbed()) return result;
      const std::optional<Time> time_left = left();
      if (expired && time_left.value_or(0) == 0) return result;
      watch_.next_attempt();
      if (watch_.signalled()) {
        errno = EINTR;
        return -1;
      }
      if (time_left) given = &(rest = timespec_of(*time_left));
    }
  }

  std::optional<Time> left() { return length_ ? watch_.left(*length_) : length_; }

 private:
  std::optional<Time> length_;
  Watch watch_;
};

// A deadline that the application gave on `clock`. One on the wall clock moves on by the pauses
// since this thread first waited for it.
class Due {
 public:
  Due(clockid_t clock, const timespec* given);

  [[nodiscard]] const timespec* for_kernel();
  [[nodiscard]] bool has_come() const { return !time_ || job_time(clock_) >= *time_; }

 private:
  clockid_t clock_;
  JobClock::Kind kind_;
  const timespec* given_;
  std::optional<Time> time_;  // The job's. Nothing if `given_` is left as it is.
  timespec moved_{};
};

enum class WaitSort : uint8_t {
  kInterruptible,
  kUninterruptible,
  // It may have missed its signal since it timed out, so it wakes spuriously and is not repeated.
  kCondition,
};

// A wait until a deadline. `attempt` gets the kernel's, and returns 0 or an error number.
template <typename Attempt>
int wait_until(WaitSort sort, clockid_t clock, const timespec* deadline, Attempt attempt) {
  Watch watch(false);
  for (Due due(clock, deadline);;) {
    const int error = attempt(due.for_kernel());
    if ((error != EINTR && error != ETIMEDOUT) || !watch.disturbed()) return error;
    if (error == ETIMEDOUT && due.has_come()) return error;
    if (sort == WaitSort::kCondition) return 0;
    watch.next_attempt();
    if (sort == WaitSort::kInterruptible && watch.signalled()) return EINTR;
  }
}

// The same, for an interruptible call that fails with -1 and errno.
template <typename Attempt>
auto call_until(clockid_t clock, const timespec* deadline, Attempt attempt) {
  const int saved_errno = errno;
  decltype(attempt(deadline)) result = -1;
  const int error = wait_until(WaitSort::kInterruptible, clock, deadline, [&](const timespec* due) {
    result = attempt(due);
    return result == -1 ? errno : 0;
  });
  errno = error != 0 ? error : saved_errno;
  return result;
}

// As clock_nanosleep.
int sleep_on(clockid_t clock, int flags, const timespec* time, timespec* rest);

}  // namespace reprise::time_hooks
