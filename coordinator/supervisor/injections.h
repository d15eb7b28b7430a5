// How the faults of `--inject` are written.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/protocol/plan.h"

namespace reprise {

// In the order of msg::InjectionKind.
inline constexpr std::array kFaultKinds{"kernel",      "sticky", "kill",     "preempt",
                                        "disk-full",   "hang",   "gpu-lost", "node",
                                        "coordinator", "nccl",   "corrupt"};

// Those of a checkpoint, and then those of a start or a recovery, at which a fault can be aimed.
inline constexpr std::array kFaultPhases{"converging", "parking",    "snapshotting", "journalling",
                                         "saving",     "committing", "resuming",     "halting",
                                         "preparing",  "starting"};

// A text that is repeated is a further fault.
Result<std::vector<msg::PlannedInjection>> parse_injections(const std::vector<std::string>& texts,
                                                            uint32_t ranks);

}  // namespace reprise
