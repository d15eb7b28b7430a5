// All that a report is made from, read from one job's directory. Reading changes nothing there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/profile/cost_model.h"
#include "analysis/profile/goodput.h"
#include "analysis/profile/profile.h"
#include "coordinator/supervisor/job_directory.h"

namespace reprise::cli {

struct JobProfile {
  static Result<JobProfile> load(const std::string& directory);

  JobIdentity job;
  std::string state;
  std::vector<JobEvent> events;
  profile::Goodput goodput;
  profile::CostModel model;
  profile::Trace trace;  // Its kernels' names are mangled.
  profile::Profile totals;
  std::optional<profile::Ceilings> ceilings;
  std::string last_decision;  // JSON.
  uint64_t damaged_bytes = 0;
  uint64_t cost_nanoseconds = 0;  // Of recording the trace, by the ranks' own account.

  // For people.
  [[nodiscard]] std::string name(uint64_t id, bool is_kernel = true) const;
  // What times in a report count from.
  [[nodiscard]] int64_t origin() const;
};

}  // namespace reprise::cli
