// One launch of a job under mpirun. When either call returns, no process of that launch is left.
#pragma once

#include <string>
#include <vector>

#include "common/protocol/plan.h"
#include "coordinator/service/supervision.h"
#include "coordinator/supervisor/children.h"

namespace reprise {

// NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
inline constexpr const char* kSharingSettings =
    "NCCL_HOSTID=reprise-$OMPI_COMM_WORLD_RANK NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1 "
    "NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo";

struct Launcher {
  std::string mpirun;
  uint32_t ranks = 1;
  std::string scratch;
  std::vector<std::string> environment;  // NAME=value.
  bool shares_devices = false;           // There are more ranks than devices.
};

struct ProtectedParts {
  std::string coordinator;
  std::string agent;
  std::vector<std::string> preloads;  // First the interceptor.
};

// Starts a coordinator, then the agents. A stop that we are asked for goes to the coordinator.
Result<coordinator::LaunchEnd> launch_protected(Children& children, const Launcher& launcher,
                                                const ProtectedParts& parts, const msg::Plan& plan);

// Runs the command itself, with `settings` in its environment, and gives its status.
Result<int> launch_unprotected(Children& children, const Launcher& launcher,
                               const std::vector<std::string>& command,
                               const std::vector<std::string>& settings);

}  // namespace reprise
