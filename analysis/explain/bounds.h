// Whether every global access of a kernel has a bound.
//
// An access has one if it is trusted to stay in its allocation, or if the launch evaluator confines
// it in made-up launches. Each is judged by itself. Arguments that make no sense to the kernel may
// send any access far away, so such a launch counts against it only if loaded values are to blame.
#pragma once

#include <string>

#include "analysis/explain/guards.h"

namespace reprise::explain {

// Why one of the accesses has no bound. Empty if each has.
[[nodiscard]] std::string without_bound(const KernelSummary& summary, const Guards& guards);

}  // namespace reprise::explain
