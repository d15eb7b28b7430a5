#include "coordinator/policy/course.h"

#include <algorithm>

#include "analysis/profile/goodput.h"
#include "coordinator/policy/measured_costs.h"

namespace reprise::policy {
namespace {

bool has_phase(const JobEvent& event, std::string_view name) {
  return std::ranges::find(event.phases, name, &PhaseStart::name) != event.phases.end();
}

// Whether it is the first that a coordinator has logged.
bool begins_launch(const JobEvent& event) { return has_phase(event, profile::kJoiningPhase); }

}  // namespace

void Course::note_all(std::span<const JobEvent> events) {
  for (const JobEvent& event : events) {
    // The job has not run since its last coordinator was last seen.
    double until = event.unix_seconds;
    if (begins_launch(event))
      until = has_phase(event, profile::kGonePhase) ? event.phases.front().unix_seconds : 0;
    note(event, std::max(0.0, until - last_unix_seconds_));
  }
}

void Course::note(const JobEvent& event, double elapsed_seconds) {
  last_unix_seconds_ = event.unix_seconds;
  if (running_) {
    watch_.run(elapsed_seconds);
    work_seconds_ += elapsed_seconds;
  }
  lost_ |= running_ && begins_launch(event);
  if (event.kind == EventKind::kStarted) restart(event);
  if (event.kind == EventKind::kRecovery) running_ = true;
  if (event.kind == EventKind::kFinished) {
    lost_ |= running_ && event.outcome == Outcome::kLost;
    running_ = false;
  }
  if (event.kind != EventKind::kCommitted) return;
  const CheckpointCosts& costs = event.costs;
  const double overlap =
      costs.stopped ? 0
                    : std::max(0.0, costs.save_seconds - costs.resume_seconds - costs.wait_seconds);
  const double before = checkpoints_.empty() ? 0 : checkpoints_.back().work_seconds;
  work_seconds_ = std::max(before + overlap, work_seconds_ - stall_of(event));
  checkpoints_.push_back({event.checkpoint, level_of(event.tier), work_seconds_ - overlap});
}

// A rollback keeps every tier, and a lost launch is taken for a lost node. If checkpoints were
// passed over, the failure reached beyond their tiers.
void Course::restart(const JobEvent& event) {
  Level reach = lost_ ? kPartner : kLocal;
  for (; !checkpoints_.empty() && checkpoints_.back().id > event.checkpoint;
       checkpoints_.pop_back())
    reach = std::max(reach, checkpoints_.back().level == kLocal ? kPartner : kJob);
  if (running_ || lost_) watch_.fail(reach);
  work_seconds_ = checkpoints_.empty() ? 0 : checkpoints_.back().work_seconds;
  lost_ = false;
  // A start from a checkpoint is followed by a recovery's event, once the job runs again.
  running_ = event.checkpoint == 0;
}

ByLevel<double> Course::at_risk_seconds(double elapsed_seconds) const {
  ByLevel<double> at_risk;
  for (const Level reach : kLevels) {
    const auto held = std::find_if(checkpoints_.rbegin(), checkpoints_.rend(),
                                   [&](const Checkpoint& it) { return it.level >= reach; });
    at_risk[reach] =
        work_seconds_ + elapsed_seconds - (held == checkpoints_.rend() ? 0 : held->work_seconds);
  }
  return at_risk;
}

Hazard Course::hazard(double elapsed_seconds) const {
  FailureWatch watch = watch_;
  watch.run(elapsed_seconds);
  return watch.hazard();
}

}  // namespace reprise::policy
