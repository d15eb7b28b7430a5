#include "coordinator/service/placer.h"

#include <algorithm>

#include "common/base/log.h"
#include "coordinator/policy/measured_costs.h"
#include "coordinator/policy/policy_file.h"

namespace reprise::coordinator {
namespace {

using namespace policy;
using Seconds = std::chrono::duration<double>;

// The first checkpoint comes early, since it is how the cost is measured.
constexpr double kFirstIntervalSeconds = 30;
constexpr double kUnmeasuredLeadSeconds = 60;
// Steps change between checkpoints too, but pricing one takes a while.
constexpr std::chrono::seconds kCostsLast{10};
// The pause after a checkpoint that failed doubles so often.
constexpr uint32_t kMostDoublings = 5;
constexpr double kLongestWaitSeconds = 1e6;
// Of a grace time, for a checkpoint as it was predicted. Cuts wait, and disks vary.
constexpr double kUsableGrace = 0.75;

double seconds_or(uint64_t nanoseconds, double otherwise) {
  return nanoseconds == 0 ? otherwise : static_cast<double>(nanoseconds) / 1e9;
}

double prior_seconds(const msg::Plan& plan) {
  return seconds_or(plan.placement.prior_nanoseconds, kUsualSecondsBetweenFailures);
}

Deadline moment_at(uint64_t nanoseconds) { return Deadline(std::chrono::nanoseconds(nanoseconds)); }

Clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(
      Seconds(std::min(seconds, kLongestWaitSeconds)));
}

// Where there are other hosts, the loss of one costs no checkpoint unless the user has said it may.
Means means_of(const msg::Plan& plan) {
  Means means{{plan.any_tier && !plan.spans_hosts, false, true},
              plan.recipes != msg::RecipeUse::kNever,
              !plan.cuts_anywhere};
  means.offered[level_of(plan.tier)] = true;
  return means;
}

}  // namespace

Result<Placer> Placer::make(const msg::Plan& plan, std::span<const JobEvent> earlier,
                            Deadline now) {
  const msg::Placement& placement = plan.placement;
  Policy policy{.max_loss_seconds = seconds_or(placement.max_loss_nanoseconds, kNever)};
  if (plan.every_nanoseconds != 0 || plan.agents.rank.every_launches != 0 ||
      plan.agents.rank.every_steps != 0) {
    policy.rule = Rule::kFixed;  // The period is not ours to keep, but the guard rails are.
  } else if (placement.rule == msg::PolicyRule::kYoungDaly) {
    policy.rule = Rule::kYoungDaly;
  } else if (placement.rule == msg::PolicyRule::kLearned) {
    policy.rule = Rule::kLearned;
    policy.network = std::make_shared<Network>(placement.network.empty()
                                                   ? shipped_policy()
                                                   : REPRISE_TRY(parse_policy(placement.network)));
  }
  Placer placer(plan, std::move(policy), now);
  placer.course_.note_all(earlier);
  return placer;
}

Placer::Placer(const msg::Plan& plan, Policy policy, Deadline now)
    : plan_(plan),
      policy_(std::move(policy)),
      course_(prior_seconds(plan)),
      last_event_(now),
      deadline_(plan.placement.deadline_nanoseconds == 0 || plan.agents.criu.empty()
                    ? Deadline::max()
                    : moment_at(plan.placement.deadline_nanoseconds)) {}

double Placer::elapsed_seconds(Deadline now) const { return Seconds(now - last_event_).count(); }

void Placer::complete(JobEvent& event, Deadline now) {
  if (std::exchange(has_events_, true)) {
    course_.note(event, elapsed_seconds(now));
  } else {
    course_.note_all({&event, 1});
  }
  last_event_ = now;
  epoch_ = event.epoch;
  if (event.kind != EventKind::kCommitted && event.kind != EventKind::kStarted) return;
  if (event.kind == EventKind::kCommitted) {
    last_commit_ = now;
    failed_in_a_row_ = 0;
  }
  if (event.kind == EventKind::kCommitted && chosen_ && chosen_->logged.cut == event.checkpoint) {
    event.text = describe(chosen_->logged);
    if (level_of(event.tier) != chosen_->choice.level)
      event.text += "; but the job directory was due";
  }
  chosen_.reset();
  costs_expire_ = now;
}

void Placer::refresh_costs(const profile::CostModel& model, Deadline now) {
  if (now < costs_expire_) return;
  costs_expire_ = now + kCostsLast;
  const std::optional<JobCosts> costs = measured_costs(model, means_of(plan_));
  if (!costs) return;
  choices_ = policy_.choices(*costs);
  const double commit_seconds = choices_->anywhere()[kJob].commit_seconds;
  if (!policy_.can_bound_loss(*choices_) && !std::exchange(has_warned_, true)) {
    say("--max-loss cannot be kept, since a checkpoint to the job directory takes {}; raise it",
        time_text(commit_seconds));
  }
  warn_of_short_grace();
}

// The safest that fits, or else the quickest.
Level Placer::level_within_grace() const {
  const double usable = kUsableGrace * seconds_or(plan_.placement.grace_nanoseconds, kNever);
  Level chosen = kJob;
  for (const Level nearer : {kPartner, kLocal}) {
    if (!choices_ || choices_->anywhere()[chosen].commit_seconds <= usable) break;
    if (plan_.any_tier || means_of(plan_).offered[nearer]) chosen = nearer;
  }
  return chosen;
}

void Placer::warn_of_short_grace() {
  const double grace = seconds_or(plan_.placement.grace_nanoseconds, kNever);
  const double needed = choices_->anywhere()[kJob].commit_seconds;
  if (needed <= kUsableGrace * grace || std::exchange(has_warned_of_grace_, true)) return;
  const Level level = level_within_grace();
  say("a preemption leaves {}, and a checkpoint to the job directory takes {}; {}",
      time_text(grace), time_text(needed),
      level == kJob
          ? "it may lose the work since the last one, so ask for more grace time, or give "
            "--local-dir"
          : fmt::format("it will go to the {} tier, which only these hosts can resume from",
                        kLevelNames[level]));
}

void Placer::schedule(bool running, const profile::CostModel& model, Deadline now) {
  const bool decides = policy_.rule != Rule::kFixed || policy_.max_loss_seconds != kNever ||
                       deadline_ != Deadline::max();
  if (decides || plan_.placement.grace_nanoseconds != 0) refresh_costs(model, now);
  if (!running || !decides || plan_.agents.criu.empty()) {
    decision_time_ = Deadline::max();
  } else if (decision_time_ == Deadline::max()) {
    decision_time_ = now;
    if (chosen_)
      decision_time_ +=
          duration_of(retry_seconds_ * (1U << std::min(failed_in_a_row_++, kMostDoublings)));
    chosen_.reset();
  }
}

double Placer::first_interval_seconds() const {
  const double allocation = Seconds(deadline_ - moment_at(plan_.start_nanoseconds)).count();
  return std::min({kFirstIntervalSeconds, 1 / course_.hazard(0).rate / 4,
                   policy_.max_loss_seconds / 2, allocation / 4});
}

// The last checkpoint before a deadline is timed by the ones before it. A job may have grown since
// an early one, so it takes another half way.
double Placer::seconds_until_measuring(const Standing& standing, Deadline now) const {
  if (!choices_) return first_interval_seconds() - standing.at_risk_seconds[kJob];
  if (deadline_ == Deadline::max()) return kNever;
  const Deadline start = moment_at(plan_.start_nanoseconds);
  const Clock::duration quarter = (deadline_ - start) / 4;
  if (last_commit_ > start + 3 * quarter / 2 || stop_time() < start + 3 * quarter) return kNever;
  return Seconds(start + 2 * quarter - now).count();
}

Standing Placer::standing(const profile::CostModel& model, std::span<const msg::Progress> ranks,
                          Deadline now) const {
  Standing standing{course_.at_risk_seconds(elapsed_seconds(now))};
  if (!choices_) return standing;
  for (const Level level : kLevels)
    standing.restore_seconds[level] = choices_->usual(kNever)[level].restore_seconds;
  if (deadline_ != Deadline::max())
    standing.deadline_seconds = std::max(0.0, Seconds(stop_time() - now).count());
  if (const msg::StepShape& step = model.leading(); !step.positions.empty()) {
    const uint64_t launches = ranks[&step - model.shapes().ranks.data()].launches.total;
    standing.phase_seconds = choices_->step_seconds() *
                             profile::CostModel::position_after(step, launches) /
                             step.positions.size();
  }
  return standing;
}

LoggedDecision Placer::decide(const profile::CostModel& model, std::span<const msg::Progress> ranks,
                              NextCut next, Deadline now) {
  refresh_costs(model, now);
  LoggedDecision logged{.epoch = epoch_, .cut = next.id};
  Decision& decision = logged.decision;
  Situation& situation = logged.situation;
  situation.standing = standing(model, ranks, now);
  decision = {kGoOn, kNever, policy_.rule, Cause::kMeasure};
  retry_seconds_ = first_interval_seconds();
  if (choices_) {
    const JobCosts choices = next.only_job_tier ? choices_->in_job_directory() : *choices_;
    situation = situate(choices, situation.standing, course_.hazard(elapsed_seconds(now)));
    decision = policy_.decide(choices, situation);
    retry_seconds_ =
        std::min(Outlook(situation).interval_seconds(kLocal), policy_.max_loss_seconds);
  }
  const double until_measuring = seconds_until_measuring(situation.standing, now);
  decision.wait_seconds = std::min(decision.wait_seconds, until_measuring);
  if (decision.action == kGoOn && until_measuring < 1e-3)
    decision = {kJob, 0, policy_.rule, Cause::kMeasure};
  if (decision.action == kGoOn) {
    decision_time_ = now + duration_of(decision.wait_seconds);
    return logged;
  }
  decision_time_ = Deadline::max();
  Choice choice{static_cast<Level>(decision.action), situation.here.position.has_value()};
  if (choice.aims && situation.here.position != choices_->cheapest_position())
    choice.position = situation.here.position;
  chosen_ = {logged, choice};
  return logged;
}

CutAdvice Placer::advise(const CutRequest& request, const profile::CostModel& model,
                         Deadline now) const {
  const bool is_chosen = chosen_ && chosen_->logged.cut == request.cut;
  CutAdvice advice =
      policy::advise(request, plan_, model, course_.hazard(elapsed_seconds(now)).mean_rate,
                     is_chosen ? std::optional(chosen_->choice) : std::nullopt);
  // A job must have one in its directory before the others are of any use.
  if (request.in_job != 0) advice.tier_in_grace = tier_of(level_within_grace());
  return advice;
}

// A job that could not checkpoint in time still works for half of its run.
Deadline Placer::stop_time() const {
  if (deadline_ == Deadline::max()) return deadline_;
  const double lead = choices_ ? stop_lead_seconds(choices_->anchor()) : kUnmeasuredLeadSeconds;
  return deadline_ -
         std::min(duration_of(lead), (deadline_ - moment_at(plan_.start_nanoseconds)) / 2);
}

}  // namespace reprise::coordinator
