#include "coordinator/supervisor/outer_launch.h"

#include <unistd.h>

#include "common/base/environment.h"
#include "common/protocol/job_event.h"
#include "common/protocol/rpc/coordinator_address.h"

namespace reprise {
namespace {

// A launcher may end all ranks at the first that fails, and rank 0 has the job's end to record.
constexpr std::chrono::seconds kRecordLimit{10};

uint32_t count_in(const char* name) { return std::max(0, std::atoi(variable(name).c_str())); }

}  // namespace

std::optional<OuterLaunch> OuterLaunch::take() {
  OuterLaunch outer{count_in("OMPI_COMM_WORLD_RANK"), count_in("OMPI_COMM_WORLD_SIZE"),
                    count_in("OMPI_COMM_WORLD_LOCAL_SIZE")};
  if (outer.ranks == 0) {
    outer = {count_in("SLURM_PROCID"), count_in("SLURM_STEP_NUM_TASKS")};
    const uint32_t hosts = std::max(1U, count_in("SLURM_STEP_NUM_NODES"));
    outer.ranks_on_a_host = (outer.ranks + hosts - 1) / hosts;
  }
  if (outer.ranks == 0) return std::nullopt;
  for (const std::string& setting : whole_environment()) {
    if (!setting.starts_with("OMPI_") && !setting.starts_with("PMI") &&
        !setting.starts_with("SLURM_STEP_NUM_"))
      continue;
    outer.environment.push_back(setting);
    unsetenv(setting.substr(0, setting.find('=')).c_str());
  }
  // One alone, as in an interactive step, is free to launch its own ranks.
  if (outer.ranks == 1) return std::nullopt;
  return outer;
}

Result<int> stand_by(Children& children, const ChildSpec& agent, const std::string& job_directory) {
  const pid_t child = REPRISE_TRY(children.start(agent));
  for (bool told = false; !children.status_of(child) && !children.interrupted_twice();) {
    if (children.stop_asked() && !std::exchange(told, true)) children.signal(child, SIGTERM);
    children.wait(Deadline::max());
  }
  const int status = children.status_of(child).value_or(kExitRunAgain);
  REPRISE_TRY(children.end_all());
  if (status == 0 || status == kExitOurFailure) return status;
  const std::string address = coordinator_address_file(job_directory);
  for (const Deadline limit = Clock::now() + kRecordLimit;
       access(address.c_str(), F_OK) == 0 && Clock::now() < limit;) {
    children.wait(Clock::now() + std::chrono::milliseconds(50));
  }
  return kExitRunAgain;
}

}  // namespace reprise
