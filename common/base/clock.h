// The time by which processes and hosts compare what happened when.
#pragma once

#include <cstdint>

namespace reprise {

// Unlike the monotonic clock, it is the same inside a restored process's time namespace.
[[nodiscard]] int64_t unix_nanoseconds();

constexpr double seconds_of(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

// How far another clock is ahead of ours, from asking it for the time.
struct ClockOffset {
  int64_t nanoseconds = 0;
  int64_t error_nanoseconds = INT64_MAX;

  // Keeps whichever estimate is the surer. One that the answer cannot tell from 0 is 0.
  void refine(int64_t asked, int64_t answer, int64_t answered);
};

}  // namespace reprise
