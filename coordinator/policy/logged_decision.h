// A decision as a line of a job's log, with all that the policy knew. No I/O.
#pragma once

#include <string>

#include "coordinator/policy/policy.h"

namespace reprise::policy {

struct LoggedDecision {
  double unix_seconds = 0;
  uint64_t epoch = 0;
  uint64_t cut = 0;  // That it began, if it began one.
  Decision decision;
  Situation situation;  // Has no costs if the cause is kMeasure.
};

// JSON, on one line.
[[nodiscard]] std::string format_decision(const LoggedDecision& logged);
// Empty for a line that is damaged, or not understood.
[[nodiscard]] std::optional<LoggedDecision> parse_decision(std::string_view line);

// The policy that was asked, and its reason.
[[nodiscard]] std::string describe(const LoggedDecision& logged);

}  // namespace reprise::policy
