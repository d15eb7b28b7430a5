// A job's costs from its sizes and its tiers' speeds, for jobs that are only simulated.
#pragma once

#include "coordinator/policy/simulation/simulator.h"

namespace reprise::policy {

struct JobShape {
  // Shares of the device's memory.
  struct Position {
    double stored;
    double loaded;  // By a restore.
  };

  std::vector<Position> positions;
  double anchor_stored = 1;
  double step_seconds = 0;
  ByLevel<double> whole_seconds{};  // To write or read all the memory. 0: no such tier.
  double fixed_seconds = 0;         // Of each stall.
  double waited_share = 1;          // Of a save. The rest goes on beside the job.

  [[nodiscard]] JobCosts costs() const;
};

// The example on four ranks, as its cost model has it, scaled to 60 GB a rank.
[[nodiscard]] JobShape reference_shape();
inline constexpr double kReferenceRestartSeconds = 120;
inline constexpr double kReferenceNodeShare = 0.2;  // Of failures.

}  // namespace reprise::policy
