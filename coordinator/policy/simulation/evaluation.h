// Compares the policies on one job and one trace of failures. No I/O.
#pragma once

#include "coordinator/policy/simulation/simulator.h"

namespace reprise::policy {

struct Trial {
  SimulatedJob job;
  std::vector<double> failure_seconds;  // From 0, ascending, each once. At least two.
  double node_share = 0;                // Of failures, drawn at random, that take the local tier.
  uint64_t seed = 1;
  // Of one policy. A longer trace is sampled, and a shorter one is replayed with other draws.
  double most_decisions = 3e6;
};

// A fraction of the wall time, and its 95% confidence interval.
struct Waste {
  double share = 0;
  double low = 0;
  double high = 1;
};

struct Evaluation {
  Waste fixed;
  Waste young_daly;
  Waste analytic;
  Waste learned;
  Waste clairvoyant;
  // The analytic rule without a choice of tier, and then also without one of position.
  Waste without_tier;
  Waste without_either;

  double fixed_period_seconds = 0;  // The best in hindsight.
  size_t failures = 0;              // In one replay.
  size_t replays = 0;
};

// The time that a job could run between failures. Those that come before it has restarted belong to
// one outage. 0 if they all do.
[[nodiscard]] double mean_gap_seconds(std::span<const double> failure_seconds,
                                      double restart_seconds);

// The trial's mean gap is not 0.
[[nodiscard]] Evaluation evaluate(const Trial& trial, const Network& network);

}  // namespace reprise::policy
