// Asks the job's policy at each candidate cut, and turns its answers into advice for the state
// machine. No I/O but warnings, and no clock.
#pragma once

#include "coordinator/policy/course.h"
#include "coordinator/policy/cut_advice.h"
#include "coordinator/service/decision_log.h"

namespace reprise::coordinator {

class Placer {
 public:
  static Result<Placer> make(const msg::Plan& plan, std::span<const JobEvent> earlier,
                             Deadline now);

  // Takes note of an event, and gives a checkpoint's its reason.
  void complete(JobEvent& event, Deadline now);
  // After each step of the machine. Decisions are made only while the job simply runs.
  void schedule(bool running, const profile::CostModel& model, Deadline now);

  [[nodiscard]] Deadline decision_time() const { return decision_time_; }
  struct NextCut {
    uint64_t id;
    bool only_job_tier = false;
  };
  // Unless the answer is to go on, the caller asks for that cut at once.
  [[nodiscard]] LoggedDecision decide(const profile::CostModel& model,
                                      std::span<const msg::Progress> ranks, NextCut next,
                                      Deadline now);
  [[nodiscard]] CutAdvice advise(const CutRequest& request, const profile::CostModel& model,
                                 Deadline now) const;

  // When to take the last checkpoint before the plan's deadline.
  [[nodiscard]] Deadline stop_time() const;
  void note_stopping() { deadline_ = Deadline::max(); }

 private:
  struct Chosen {
    LoggedDecision logged;
    policy::Choice choice;
  };

  Placer(const msg::Plan& plan, policy::Policy policy, Deadline now);

  void refresh_costs(const profile::CostModel& model, Deadline now);
  [[nodiscard]] policy::Standing standing(const profile::CostModel& model,
                                          std::span<const msg::Progress> ranks, Deadline now) const;
  [[nodiscard]] double seconds_until_measuring(const policy::Standing& standing,
                                               Deadline now) const;
  [[nodiscard]] policy::Level level_within_grace() const;
  void warn_of_short_grace();
  [[nodiscard]] double first_interval_seconds() const;
  [[nodiscard]] double elapsed_seconds(Deadline now) const;

  msg::Plan plan_;
  policy::Policy policy_;
  policy::Course course_;
  uint64_t epoch_ = 0;
  Deadline last_event_;
  Deadline last_commit_{};
  bool has_events_ = false;  // Of this launch.
  Deadline deadline_;

  std::optional<policy::JobCosts> choices_;
  Deadline costs_expire_{};
  bool has_warned_ = false;
  bool has_warned_of_grace_ = false;

  Deadline decision_time_ = Deadline::max();
  std::optional<Chosen> chosen_;  // Until it is committed.
  double retry_seconds_ = 0;      // If it is not.
  uint32_t failed_in_a_row_ = 0;
};

}  // namespace reprise::coordinator
