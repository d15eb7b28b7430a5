// Experiences from a real job's decisions, and the events that show what came of them. No I/O.
#pragma once

#include "common/protocol/job_event.h"
#include "coordinator/policy/logged_decision.h"
#include "coordinator/policy/training/experience.h"

namespace reprise::policy {

// One for each decision that led to the next without a failure or another checkpoint between.
[[nodiscard]] std::vector<Experience> experiences_from(std::span<const LoggedDecision> decisions,
                                                       std::span<const JobEvent> events);

}  // namespace reprise::policy
