// Launches of up to billions of threads, where indices and sizes overflow as they do in earnest.
//
// Only a few blocks are run, those near where something wraps or ends, and allocations have no
// memory behind them. That checks the may-sets and the verdict in part, and must-write not at all.
#pragma once

#include "tests/soundness/arguments.h"
#include "tests/soundness/checker.h"

namespace reprise::soundness {

struct HugeLaunch {
  KernelLaunch launch;
  AllocationMap allocations;
  exec::Schedule sample;
};

[[nodiscard]] HugeLaunch generate_huge_launch(Dice& dice, const GeneratedKernel& kernel);
// Runs nothing if the launch is not bounded.
[[nodiscard]] Findings check_sample(Subject& subject, const HugeLaunch& huge);

}  // namespace reprise::soundness
