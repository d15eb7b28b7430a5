// What a job's events add up to, over all its runs.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "common/protocol/job_event.h"

namespace reprise {

struct JobHistory {
  static JobHistory of(std::span<const JobEvent> events);
  void apply(const JobEvent& event);

  [[nodiscard]] bool ended_as(Outcome outcome) const { return end && end->outcome == outcome; }

  uint64_t epoch = 0;           // 0 until the job has started.
  std::optional<JobEvent> end;  // Of the latest launch, if it lived to record one.
  std::set<std::string> injected;

  msg::LaunchCounts launches;  // Where the job stood at the latest event.
  uint64_t lost_launches = 0;  // By rollback and relaunch.
  msg::Effort effort;
  msg::SavedBytes saved;

  uint64_t committed = 0;
  uint64_t skipped = 0;
  uint64_t abandoned = 0;
  uint64_t reexecutions = 0;
  uint64_t rollbacks = 0;
  uint64_t relaunches = 0;
  std::map<std::string, uint64_t> corruptions;  // By the GPU's UUID.

  double last_commit_unix_seconds = 0;
  double run_seconds = 0;
  double last_unix_seconds = 0;
};

}  // namespace reprise
