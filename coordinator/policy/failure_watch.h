// Estimates, from the failures that a job has met, how likely the next is and how far it will
// reach. No I/O. Its clock is the job's running time, which stands still during recoveries.
#pragma once

#include "coordinator/policy/job_costs.h"

namespace reprise::policy {

inline constexpr double kUsualSecondsBetweenFailures = 3 * 3600;

// Rates are per second.
struct Hazard {
  double rate = 0;         // The best estimate, for this moment.
  double mean_rate = 0;    // Over the whole job. The prior counts as one failure.
  double recent_rate = 0;  // Over the last few failures.
  double since_seconds = 0;
  double burstiness = 0;  // 0 if failures are independent, and more if they come in clusters.
  double failures = 0;
  ByLevel<double> shares{};  // Of failures, by their reach.
};

class FailureWatch {
 public:
  explicit FailureWatch(double prior_seconds);

  void run(double seconds) { since_seconds_ += seconds; }
  void fail(Level reach);
  [[nodiscard]] Hazard hazard() const;

 private:
  // A gamma distribution over the rate, which forgets at its own pace. Memories are trusted as
  // far as they foretold the latest gaps, so a short one takes over when the rate has changed.
  struct Memory {
    double kept;  // At each failure.
    double failures;
    double seconds;
    double trust;
  };

  [[nodiscard]] double blended_rate() const;

  std::array<Memory, 3> memories_;  // From the longest.
  double since_seconds_ = 0;
  double all_failures_ = 1;
  double all_seconds_;
  double mean_log_gap_;  // Of gaps times the rate that was expected.
  ByLevel<double> reaches_;
};

}  // namespace reprise::policy
