// Runs a policy on a job's costs and a list of failures, in simulated time. No I/O.
//
// A failure may come while the job works, stalls, saves or restores. It undoes the work since the
// newest checkpoint that its reach leaves standing, and spoils a checkpoint that is not committed.
#pragma once

#include <functional>

#include "coordinator/policy/policy.h"

namespace reprise::policy {

struct Failure {
  double seconds = 0;
  Level reach{};
};

struct SimulatedJob {
  JobCosts costs;
  double restart_seconds = 0;                        // Before the restore begins.
  FailureWatch watch{kUsualSecondsBetweenFailures};  // With the prior, and any earlier failures.
  // So often the job must stop, as at a scheduler's time limit, and it resumes on other nodes.
  double allocation_seconds = kNever;

  // The costs from some time on. The policy learns of them after a few checkpoints.
  struct Shift {
    double seconds;
    JobCosts costs;
  };
  std::optional<Shift> shift;
};

struct Simulated {
  // By the wall clock, less the work that stands, up to each failure. The job begins at time 0.
  std::vector<double> wasted_seconds;
  ByLevel<uint64_t> checkpoints{};
  double most_lost_seconds = 0;
};

// How the time from one decision to the next passes, if nothing fails.
struct Passage {
  double before_seconds = 0;  // Of work.
  double stall_seconds = 0;
  double after_seconds = 0;  // Of work, until the commit.
  double rest_seconds = 0;   // Of work after that.

  [[nodiscard]] double seconds() const {
    return before_seconds + stall_seconds + after_seconds + rest_seconds;
  }
};

// What a trainer is shown at each decision.
struct Crossroads {
  double seconds;  // On the wall clock.
  const Situation& now;
  // Where an action would lead.
  std::function<std::pair<Passage, Situation>(size_t action)> try_out;
};
// It may put another action in the place of the policy's.
using Explorer = std::function<size_t(const Crossroads&, size_t action)>;

// `failures` ascend. The simulation ends with the last.
[[nodiscard]] Simulated simulate(const Policy& policy, const SimulatedJob& job,
                                 std::span<const Failure> failures, const Explorer& explorer = {});

// A bound for every policy: it knows the failures, and pays for each the least that could do.
[[nodiscard]] Simulated simulate_clairvoyant(const SimulatedJob& job,
                                             std::span<const Failure> failures);

}  // namespace reprise::policy
