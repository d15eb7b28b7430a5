// The time that the process has lived through, which leaves out every freeze and every absence.
//
// It is the kernel's own in a job that takes no checkpoints. All of this is async-signal-safe,
// keeps errno, and may be used before the library's constructors have run.
#pragma once

#include <sys/time.h>

#include <cstdint>
#include <ctime>
#include <optional>

#include "common/base/job_clock.h"

namespace reprise::time_hooks {

// Nanoseconds, of a moment or a length of time. Where it is optional, nothing means for ever.
using Time = int64_t;
inline constexpr Time kMicrosecond = 1'000;
inline constexpr Time kMillisecond = 1'000'000;
inline constexpr Time kSecond = 1'000'000'000;

// Nothing also for a value that the kernel will refuse, and for one of more than a century.
inline std::optional<Time> time_of(const timespec* value) {
  constexpr time_t kForEver = time_t{1} << 32;
  if (value == nullptr || value->tv_sec < 0 || value->tv_sec >= kForEver || value->tv_nsec < 0 ||
      value->tv_nsec >= kSecond) {
    return std::nullopt;
  }
  return value->tv_sec * kSecond + value->tv_nsec;
}

inline timespec timespec_of(Time time) { return {time / kSecond, time % kSecond}; }

inline timespec timespec_of(timeval value) {
  const bool is_valid = value.tv_usec >= 0 && value.tv_usec < kSecond / kMicrosecond;
  return {value.tv_sec, is_valid ? value.tv_usec * kMicrosecond : -1};
}

// Rounds up.
inline timeval timeval_of(Time time) {
  const timespec rounded = timespec_of(time + kMicrosecond - 1);
  return {rounded.tv_sec, rounded.tv_nsec / kMicrosecond};
}

const JobClock& record();
bool takes_checkpoints();

// Nothing for a clock that is left alone, such as those of CPU time.
inline std::optional<JobClock::Kind> kind_of(clockid_t clock) {
  switch (clock) {
    case CLOCK_REALTIME:
      return JobClock::kWall;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE:
      return JobClock::kMonotonic;
    case CLOCK_MONOTONIC_RAW:
      return JobClock::kRaw;
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM:
      return JobClock::kBoot;
    default:
      return std::nullopt;
  }
}

// For where the clock is not named. The wall clock is decades from those that count from a boot.
clockid_t clock_nearest(const timespec* moment);

// `clock` must have a kind. It gives nothing while the record is stopped.
std::optional<Time> try_job_time(clockid_t clock);
// It waits while the record is stopped: the process is about to be frozen.
Time job_time(clockid_t clock);

// From a stop until shortly after the thaw, while the signals that it causes are still arriving.
bool is_thawing();

// As clock_gettime, with the job's time on every clock that has a kind but the wall clock.
int read_clock(clockid_t clock, timespec* now);

}  // namespace reprise::time_hooks
