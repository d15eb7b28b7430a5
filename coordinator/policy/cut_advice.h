// Where in the step a checkpoint is cut, whether it may have recipes, and to which tier it goes.
// No I/O, and no clock.
#pragma once

#include "analysis/profile/cost_model.h"
#include "common/protocol/machines/coordinator_io.h"
#include "common/protocol/plan.h"
#include "coordinator/policy/job_costs.h"

namespace reprise::policy {

// Without a policy to choose, at least every so many checkpoints go to the job directory.
inline constexpr uint64_t kCutsPerJobTier = 10;

// What a policy has decided for a cut.
struct Choice {
  Level level{};
  bool aims = false;
  std::optional<uint64_t> position;  // Of the leading rank. Without one, each rank's cheapest.
};

[[nodiscard]] coordinator::CutAdvice advise(const coordinator::CutRequest& request,
                                            const msg::Plan& plan, const profile::CostModel& model,
                                            double failure_rate,
                                            const std::optional<Choice>& choice = {});

}  // namespace reprise::policy
