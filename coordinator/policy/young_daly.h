// How long to work between checkpoints when the user has not said. No I/O, and no clock.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace reprise::policy {

using Seconds = std::chrono::duration<double>;

struct Observations {
  std::optional<Seconds> checkpoint_cost;  // The predicted stall, once one has been measured.
  uint64_t failures = 0;
  Seconds run_time{};
};

// The first checkpoint comes early, since it is how the cost is measured.
inline constexpr Seconds kFirstInterval{30};
inline constexpr Seconds kPriorTimeBetweenFailures = std::chrono::hours(3);

// The prior counts as one failure seen in its own length of time.
Seconds mean_time_between_failures(const Observations& seen);

Seconds young_daly_interval(const Observations& seen);

}  // namespace reprise::policy
