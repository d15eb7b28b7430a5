// Jobs and failures of kinds that no policy is trained on: other shapes of step, tiers given by
// their speeds, and failures from other processes or from real traces.
#pragma once

#include <string>

#include "coordinator/policy/simulation/dice.h"
#include "coordinator/policy/simulation/job_shape.h"

namespace reprise::bench {

struct Trace {
  std::string name;
  std::vector<double> gaps;  // In seconds.
};

struct Scenario {
  std::string name;
  policy::JobShape shape;
  double restart_seconds = 0;
  double mean_gap_seconds = 0;
  double prior_seconds = 0;
  double allocation_seconds = policy::kNever;
  double node_share = 0;
  double all_nodes_share = 0;
  size_t process = 0;
  const Trace* trace = nullptr;  // In place of the process.

  [[nodiscard]] policy::SimulatedJob job() const;
  // Appends that many, at `speed` times the usual rate.
  void add_failures(size_t count, double speed, policy::Dice& dice,
                    std::vector<policy::Failure>& failures) const;
};

[[nodiscard]] Scenario draw_scenario(uint64_t seed, const std::vector<Trace>& traces);

}  // namespace reprise::bench
