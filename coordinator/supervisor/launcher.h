// How a job's ranks are started: by mpirun, by srun, or one by each `run` of an outer launch.
#pragma once

#include <string>
#include <vector>

#include "coordinator/supervisor/children.h"

namespace reprise {

// NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
inline constexpr const char* kSharingSettings =
    "NCCL_HOSTID=reprise-$OMPI_COMM_WORLD_RANK NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1 "
    "NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo";

struct Launcher {
  enum class Kind { kMpirun, kSrun, kOuter };

  // Whether the ranks are beyond the reach of our signals.
  [[nodiscard]] bool is_remote() const { return kind != Kind::kMpirun || !hosts.empty(); }
  // Starts `command` as every rank, with `settings` in its environment. Only with `passes_stdin`
  // does rank 0 get ours.
  [[nodiscard]] Result<ChildSpec> spec(const std::vector<std::string>& command,
                                       const std::vector<std::string>& settings = {},
                                       bool passes_stdin = false) const;

  Kind kind = Kind::kMpirun;
  std::string program;
  uint32_t ranks = 1;
  std::vector<std::string> hosts;        // Of each rank. None: this one, or the outer launcher's.
  std::vector<std::string> environment;  // NAME=value.
  bool shares_devices = false;           // A host has more ranks than devices.
  bool spans_hosts = false;
  std::string scratch;
};

// Those on which nothing can be started within `limit`.
Result<std::vector<std::string>> find_silent_hosts(Children& children, const Launcher& launcher,
                                                   const std::vector<std::string>& hosts,
                                                   Clock::duration limit);

// Runs the command itself, with `settings` in its environment, and gives its status. No process of
// it is left here.
Result<int> launch_unprotected(Children& children, const Launcher& launcher,
                               const std::vector<std::string>& command,
                               const std::vector<std::string>& settings);

}  // namespace reprise
