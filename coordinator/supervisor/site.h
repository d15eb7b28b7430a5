// Where a `run` finds itself: on its own, in a Slurm job, or as a rank of somebody else's launch.
// From that and the flags follow the launcher, the hosts and the time that there is.
#pragma once

#include <optional>

#include "coordinator/service/supervision.h"
#include "coordinator/supervisor/host_pool.h"
#include "coordinator/supervisor/launcher.h"
#include "coordinator/supervisor/outer_launch.h"
#include "coordinator/supervisor/run_options.h"
#include "coordinator/supervisor/slurm.h"

namespace reprise {

struct Site {
  // Completes the plan with what Slurm knows, and with how the ranks are reached.
  static Result<Site> survey(Children& children, const RunFlags& flags,
                             const std::optional<OuterLaunch>& outer, msg::Plan& plan);

  // Puts a Slurm job back in the queue if Slurm would not, and the stop was nobody's wish.
  void requeue_after(coordinator::StopCause cause, bool has_progressed) const;

  Launcher launcher;  // Without hosts and scratch.
  HostPool hosts;
  uint32_t ranks_on_a_host = 0;
  std::optional<SlurmJob> slurm;
  bool deadline_is_slurms = false;
};

}  // namespace reprise
