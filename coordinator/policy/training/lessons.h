// The jobs and failures that a policy is trained on: drawn at random, over wide ranges.
#pragma once

#include "coordinator/policy/simulation/dice.h"
#include "coordinator/policy/simulation/simulator.h"

namespace reprise::policy {

// A stretch of a job's life. It is short, since a failure teaches little that the one before it did
// not: the job is merely told of those that came earlier.
class Lesson {
 public:
  // It lasts about that many decisions.
  Lesson(Dice& dice, double decisions);

  [[nodiscard]] const SimulatedJob& job() const { return job_; }
  // The last is only its end.
  [[nodiscard]] std::span<const Failure> failures() const { return failures_; }
  // The true rates of failures of each reach, over some time in which none comes.
  [[nodiscard]] ByLevel<double> rates(double from_seconds, double length_seconds) const;

 private:
  struct Gap {
    double begin_seconds;
    double scale_seconds;
  };

  [[nodiscard]] Level draw_reach(Dice& dice) const;

  SimulatedJob job_;
  // A gap is either short, in a burst, or from a Weibull distribution whose scale may jump.
  double weibull_shape_;
  double burst_chance_;
  double burst_scale_;
  ByLevel<double> shares_{};
  std::vector<Failure> failures_;
  std::vector<Gap> gaps_;  // The one before each.
};

}  // namespace reprise::policy
