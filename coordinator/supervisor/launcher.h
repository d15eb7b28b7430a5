// One launch of a job under mpirun. When either call returns, no process of that launch is left.
#pragma once

#include <string>
#include <vector>

#include "common/protocol/plan.h"
#include "coordinator/service/supervision.h"
#include "coordinator/supervisor/children.h"

namespace reprise {

struct Launcher {
  std::string mpirun;
  uint32_t ranks = 1;
  std::string scratch;
  std::vector<std::string> environment;  // NAME=value.
};

struct ProtectedParts {
  std::string coordinator;
  std::string agent;
  std::string interceptor;
};

// Starts a coordinator, then the agents. A stop that we are asked for goes to the coordinator.
Result<coordinator::LaunchEnd> launch_protected(Children& children, const Launcher& launcher,
                                                const ProtectedParts& parts, const msg::Plan& plan);

// Runs the command itself, with `settings` in its environment, and gives its status.
Result<int> launch_unprotected(Children& children, const Launcher& launcher,
                               const std::vector<std::string>& command,
                               const std::vector<std::string>& settings);

}  // namespace reprise
