// A running job's cost model, in the policy's terms. No I/O, and no clock.
#pragma once

#include "analysis/profile/cost_model.h"
#include "coordinator/policy/job_costs.h"

namespace reprise::policy {

[[nodiscard]] msg::Tier tier_of(Level level);
[[nodiscard]] Level level_of(msg::Tier tier);

// All that a committed checkpoint kept the job from working: held, and then waiting for its save.
[[nodiscard]] inline double stall_of(const JobEvent& event) {
  return event.stall_seconds + event.costs.wait_seconds;
}
// Whether a cut could be moved within this step.
[[nodiscard]] bool can_aim_in(const msg::StepShape& step);

struct Means {
  ByLevel<bool> offered{};
  bool recipes = true;
  bool aims = true;
};

// Empty until a checkpoint has been measured.
[[nodiscard]] std::optional<JobCosts> measured_costs(const profile::CostModel& model,
                                                     const Means& means);

}  // namespace reprise::policy
