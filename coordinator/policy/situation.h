// All that a policy knows at one decision. No I/O, and no clock.
//
// Decisions come about an eighth of a checkpoint interval apart. Each is about the cheapest cut
// that the job passes before the next: a short step offers its cheapest position every time, and a
// long one whatever lies in that stretch.
#pragma once

#include "coordinator/policy/failure_watch.h"
#include "coordinator/policy/job_costs.h"

namespace reprise::policy {

// Where the job is.
struct Standing {
  // What a failure of each reach would cost now.
  ByLevel<double> at_risk_seconds{};
  ByLevel<double> restore_seconds{};
  double deadline_seconds = kNever;  // Until the job checkpoints and stops, whatever the policy.
  double phase_seconds = 0;          // Into its step.
};

struct Situation {
  Standing standing;
  Hazard hazard;
  ByLevel<bool> offered{};
  ByLevel<CutCost> usual{};      // Of the cuts that a policy would choose.
  double surcharge_seconds = 0;  // Each checkpoint brings the next anchor nearer.
  Candidate here;
  double window_seconds = 0;  // Until the next decision, if the job goes on.
  // The next candidate; the one when a checkpoint is due; and the step's cheapest.
  std::array<Candidate, 3> ahead;
  // If the job checkpoints here: the one when the next is due, and the step's cheapest near that.
  std::array<Candidate, 2> then;
};

[[nodiscard]] Situation situate(const JobCosts& costs, const Standing& standing,
                                const Hazard& hazard);

// What a decision chooses among: a checkpoint here to each level, and then going on.
inline constexpr size_t kGoOn = kLevels.size();
inline constexpr size_t kActions = kGoOn + 1;
template <typename T>
using ByAction = std::array<T, kActions>;

}  // namespace reprise::policy
