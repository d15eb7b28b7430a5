// The log of a job's placement decisions, beside its profile. The job does not need it, so it is
// not synced, and readers take the lines that are whole. It keeps only its latest megabytes.
#pragma once

#include "common/base/fd.h"
#include "common/protocol/job_paths.h"
#include "coordinator/policy/logged_decision.h"

namespace reprise {

using policy::LoggedDecision;

class DecisionLog {
 public:
  explicit DecisionLog(JobPaths paths) : paths_(std::move(paths)) {}

  Status append(const LoggedDecision& decision);

 private:
  JobPaths paths_;
  Fd file_;
};

// From the oldest on.
[[nodiscard]] std::vector<LoggedDecision> read_decisions(const JobPaths& paths);
// The newest as JSON, without its situation. "null" if there is none.
[[nodiscard]] std::string last_decision_json(const JobPaths& paths);

}  // namespace reprise
