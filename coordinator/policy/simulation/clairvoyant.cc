// The least that failures can cost one who knows them. It is spared the anchors, the deadlines and
// the wait for the cheapest position, so that no policy can do better.
#include <algorithm>

#include "coordinator/policy/simulation/simulator.h"

namespace reprise::policy {

// Between two failures it works, checkpoints once at the last moment, and so keeps that work, or
// lets the gap go. A gap's work must also outlast later failures of further reach, unless a later
// gap's checkpoint carries it to a safer tier: leaving that out only lowers the bound.
Simulated simulate_clairvoyant(const SimulatedJob& job, std::span<const Failure> failures) {
  Simulated result;
  double last_seconds = 0;
  double work_seconds = 0;
  double restart_seconds = 0;
  for (const Failure& failure : failures) {
    const bool shifted = job.shift && failure.seconds >= job.shift->seconds;
    const JobCosts& costs = shifted ? job.shift->costs : job.costs;
    const ByLevel<CutCost>& least = costs.usual(kNever);
    double commit_seconds = kNever;
    for (const Level level : kLevels) {
      if (costs.offered()[level] && level >= failure.reach)
        commit_seconds = std::min(commit_seconds, least[level].commit_seconds);
    }
    work_seconds +=
        std::max(0.0, failure.seconds - last_seconds - restart_seconds - commit_seconds);
    result.wasted_seconds.push_back(failure.seconds - work_seconds);
    last_seconds = failure.seconds;
    restart_seconds = job.restart_seconds + costs.least_restore_seconds();
  }
  return result;
}

}  // namespace reprise::policy
