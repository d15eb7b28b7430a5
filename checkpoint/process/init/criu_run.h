// One dump or restore by CRIU, as a child of init. Either leaves the tree stopped by SIGSTOP.
#pragma once

#include "checkpoint/process/init_protocol.h"

namespace reprise::init {

// `scratch_fd` is a tmpfs for CRIU's log and for what it learns of the kernel. `signal_fd` reports
// SIGCHLD. Returns the process id that CRIU had. An error quotes its log.
Result<pid_t> run_criu(const InitRequest& request, int scratch_fd, int signal_fd);

}  // namespace reprise::init
