// Follows a job's events, over all its runs, to its work at risk and the failures that it has met.
// No I/O, and no clock.
#pragma once

#include <vector>

#include "common/protocol/job_event.h"
#include "coordinator/policy/failure_watch.h"

namespace reprise::policy {

class Course {
 public:
  explicit Course(double prior_seconds) : watch_(prior_seconds) {}

  // `elapsed_seconds` is the time since the event before.
  void note(const JobEvent& event, double elapsed_seconds);
  // By their own times, which serve across runs but not across a change of the clock.
  void note_all(std::span<const JobEvent> events);

  // Both are for so long after the last event, while the job runs.
  [[nodiscard]] ByLevel<double> at_risk_seconds(double elapsed_seconds) const;
  [[nodiscard]] Hazard hazard(double elapsed_seconds) const;

 private:
  struct Checkpoint {
    uint64_t id;
    Level level;
    double work_seconds;
  };

  void restart(const JobEvent& event);

  FailureWatch watch_;
  double work_seconds_ = 0;
  std::vector<Checkpoint> checkpoints_;
  double last_unix_seconds_ = 0;
  bool running_ = false;
  bool lost_ = false;  // The last launch ended so.
};

}  // namespace reprise::policy
