// An access's offset as polynomials, each with what is known where it applies.
//
// Index arithmetic is taken not to overflow its type. What has no polynomial becomes an unknown.
#pragma once

#include <vector>

#include "analysis/explain/facts.h"
#include "analysis/explain/guards.h"

namespace reprise::explain {

// What the translations of one kernel's accesses share.
struct Vocabulary {
  const std::vector<Node>& nodes;
  const Guards& guards;
  const ArgumentNames& names;
  Atoms atoms;
};

struct Case {
  Polynomial offset;
  Facts facts;
};

// Whenever the guard holds, so does one of the cases. Throws TooHard if there are too many.
[[nodiscard]] std::vector<Case> cases_of(NodeId guard, NodeId offset, Vocabulary& vocabulary,
                                         Budget& budget);

}  // namespace reprise::explain
