// What reprise-probe can try. Each runs in a process of its own, before anything has used the
// driver, and gives a few words on what it saw. It may also hang or crash: its caller has the
// deadline.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace reprise::probe {

using Outcome = Result<std::string>;

// ---- One process

// JSON: the driver, its devices and NCCL.
Outcome describe();
// JSON: the first device's bytes and floating-point operations a second.
Outcome measure_ceilings();
// A driver checkpoint and restore with one kind of state alive.
Outcome cycle_with_device_memory();
Outcome cycle_with_pinned_memory();
Outcome cycle_with_pool();
Outcome cycle_with_graph();

// ---- One process that owns memory as an agent does, and one that uses the device beside it

Outcome open_second_context();
Outcome cycle_with_agent_memory(uint64_t most_bytes);
Outcome read_after_fault();

// ---- Jobs, for `reprise run`. Each makes six launches in a rank, and checks its own results.

Outcome job();
Outcome job_with_forked_child();
Outcome job_with_nccl();

}  // namespace reprise::probe
