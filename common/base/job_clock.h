// The record from which a rank's processes learn how much time they did not live through. The
// rank's init is its only writer, and every process with the interceptor maps it read-only.
//
// The job's time on a clock is the kernel's less that clock's lag. Init stops the record before a
// freeze, and starts it again just before the thaw, with lags that make up for the pause.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>

namespace reprise {

// Every /proc has this empty folder to mount on, and each tree has a /proc of its own. So the path
// is the same wherever a tree is restored, and exists only in a job that takes checkpoints.
inline constexpr const char* kJobClockFolder = "/proc/fs/nfsd";
inline constexpr const char* kJobClockPath = "/proc/fs/nfsd/reprise-clock";

struct JobClock {
  enum Kind : uint8_t { kWall, kMonotonic, kRaw, kBoot };
  static constexpr std::array<clockid_t, 4> kIds{CLOCK_REALTIME, CLOCK_MONOTONIC,
                                                 CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME};

  static constexpr bool is_stopped(uint32_t stamp) { return stamp % 2 != 0; }

  // Rises at each stop and start, and is a futex. The rest changes only while it is stopped, so a
  // reading holds if the stamp is even, and the same before and after.
  std::atomic<uint32_t> stamp;
  std::array<std::atomic<int64_t>, kIds.size()> lag_nanoseconds;
  // The job's time at the last stop.
  std::array<std::atomic<int64_t>, kIds.size()> stop_nanoseconds;
};

}  // namespace reprise
