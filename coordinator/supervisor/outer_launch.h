// A `run` that somebody else's mpirun or srun has started, as one of several. Each then starts one
// agent, in that launcher's MPI job, and rank 0 does all the rest. Nothing can be launched again,
// so a loss is status 75.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/supervisor/children.h"

namespace reprise {

struct OuterLaunch {
  // Takes that launcher's variables out of our environment, so that probes can start their own
  // jobs.
  static std::optional<OuterLaunch> take();

  uint32_t rank = 0;
  uint32_t ranks = 0;
  uint32_t ranks_on_a_host = 0;
  std::vector<std::string> environment;  // Those variables, as NAME=value.
};

// Runs an agent that is given no job: one of another rank, or that of rank 0 if there is nothing to
// do, which releases the others. Gives the status for our launcher.
Result<int> stand_by(Children& children, const ChildSpec& agent, const std::string& job_directory);

}  // namespace reprise
