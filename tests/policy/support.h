// Jobs and failures for the tests of policies.
#pragma once

#include "coordinator/policy/policy_file.h"
#include "coordinator/policy/simulation/dice.h"
#include "coordinator/policy/simulation/job_shape.h"

namespace reprise::policy {

// Every checkpoint stalls it for so long, and goes to the job directory.
inline JobCosts flat_costs(double stall_seconds, double restore_seconds = 0) {
  const CutCost cost{stall_seconds, stall_seconds, restore_seconds};
  const ByLevel<CutCost> position{cost, cost, cost};
  return {{&position, 1}, 0, {false, false, true}, cost};
}

inline std::vector<Failure> independent_failures(size_t count, double mean_gap_seconds,
                                                 double node_share = 0) {
  Dice dice(7);
  std::vector<Failure> failures;
  for (double seconds = 0; failures.size() < count;) {
    seconds += mean_gap_seconds * dice.exponential();
    failures.push_back({seconds, dice.chance(node_share) ? kPartner : kLocal});
  }
  return failures;
}

inline double waste_of(const Policy& policy, const SimulatedJob& job,
                       std::span<const Failure> failures) {
  return simulate(policy, job, failures).wasted_seconds.back() / failures.back().seconds;
}

inline Policy learned_policy(const Network& network = shipped_policy()) {
  return {Rule::kLearned, std::make_shared<Network>(network)};
}

}  // namespace reprise::policy
