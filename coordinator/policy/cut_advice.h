// Where in the step a checkpoint is cut, whether it may have recipes, and to which tier it goes.
// No I/O, and no clock.
#pragma once

#include "analysis/profile/cost_model.h"
#include "common/protocol/coordinator_io.h"
#include "common/protocol/plan.h"
#include "coordinator/policy/young_daly.h"

namespace reprise::policy {

// At least every so many checkpoints, one is in the job directory; and one also has no recipe and
// stores every chunk anew, in case the disk has spoiled one that never changes.
inline constexpr uint64_t kCutsPerJobTier = 10;
inline constexpr uint64_t kCutsPerAnchor = 100;

[[nodiscard]] coordinator::CutAdvice advise(const coordinator::CutRequest& request,
                                            const msg::Plan& plan, const profile::CostModel& model,
                                            Seconds between_failures);

}  // namespace reprise::policy
