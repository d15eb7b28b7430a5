// The coordinator's event loop: it serves rpc.capnp, and feeds the driver messages, signals and
// time.
#pragma once

#include "common/protocol/rpc/coordinator_address.h"
#include "coordinator/service/job_driver.h"

namespace reprise::coordinator {

// Returns when the job has ended and its agents have gone. `signals` is a signalfd for the signals
// of supervision.h.
// Gives the first rank that fell silent, which is a likelier cause of a loss than one that ended.
std::optional<uint32_t> serve(JobDriver& driver, const msg::Plan& plan,
                              CoordinatorListener listener, Fd signals);

}  // namespace reprise::coordinator
