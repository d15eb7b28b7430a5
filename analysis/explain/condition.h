// When a kernel is idempotent, worked out from its summary for a person to read.
//
// A condition is sufficient. It is about launches whose index arithmetic does not overflow, and
// whose accesses stay in the allocations that their pointers point into. The work is bounded.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/names.h"
#include "analysis/footprint/kernel_summary.h"

namespace reprise::explain {

enum class Idempotency {
  kAlways,
  kConditional,
  kNever,    // In no launch that reaches the instruction which the reason names.
  kUnknown,  // Some global access has no bound.
};

// "always", "conditional", "never" or "unknown".
[[nodiscard]] std::string_view name_of(Idempotency idempotency);

struct Explanation {
  Idempotency idempotency = Idempotency::kUnknown;
  std::vector<std::string> clauses;  // For kConditional: all must hold.
  std::string reason;

  // The clauses in one sentence, or else the name of the idempotency.
  [[nodiscard]] std::string condition() const;
};

[[nodiscard]] Explanation explain(const KernelSummary& summary, const ArgumentNames& names);

}  // namespace reprise::explain
