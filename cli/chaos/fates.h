// What a job's event log says of its faults, and of the job as a target for them. No I/O.
#pragma once

#include <string>
#include <vector>

#include "cli/chaos/schedules.h"
#include "common/protocol/job_event.h"

namespace reprise::cli::chaos {

// Of a fault that fired.
struct Fate {
  std::string fault;
  std::string rung = "none";
  // From the point that the job went back to, until it ran again.
  double lost_seconds = 0;
};

[[nodiscard]] std::vector<Fate> fates_in(const std::vector<JobEvent>& events);
// Of an undisturbed run that has finished.
[[nodiscard]] Target target_in(const std::vector<JobEvent>& events, uint32_t ranks);

}  // namespace reprise::cli::chaos
