#include "coordinator/policy/policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace reprise::policy {
namespace {

// A save may take this much longer than was predicted.
constexpr double kMargin = 1.5;
constexpr double kStopSeconds = 2;  // For the job's processes to end.
// Under --max-loss, a cut is moved only if that can take no more than this share of it.
constexpr double kMostAimingShare = 0.25;
// Near the best moment, actions differ by little more than the network errs. Half of its
// correction keeps most of the gain, and a quarter of the loss.
constexpr float kTrust = 0.5F;
// A wait that ends this near its end is over.
constexpr double kTolerance = 0.01;

size_t least_of(const auto& values) {
  const auto least = std::ranges::min_element(values);
  return *least < values[kGoOn] ? least - values.begin() : kGoOn;
}

// Daly's first-order form. It holds while the cost is small beside the mean gap.
double young_daly_seconds(const Situation& now) {
  const double cost = now.usual[kJob].stall_seconds + now.surcharge_seconds;
  const double mean = 1 / now.hazard.mean_rate;
  return std::max(cost < mean / 2 ? std::sqrt(2 * cost * mean) - cost : mean, 1.0);
}

Decision by_timer(Rule rule, double period_seconds, const Situation& now) {
  const double at_risk = now.standing.at_risk_seconds[kJob];
  if (at_risk >= (1 - kTolerance) * period_seconds) return {.action = kJob, .rule = rule};
  return {.wait_seconds = period_seconds - at_risk, .rule = rule};
}

Decision by_rule(const Policy& policy, const Situation& now) {
  if (policy.rule == Rule::kFixed) return by_timer(policy.rule, policy.period_seconds, now);
  if (policy.rule == Rule::kYoungDaly) return by_timer(policy.rule, young_daly_seconds(now), now);
  const Outlook outlook(now);
  if (policy.rule == Rule::kAnalytic)
    return {least_of(outlook.regrets(now)), now.window_seconds, Rule::kAnalytic};
  const View view = view_of(now, outlook);
  if (const auto feature = policy.network->unfamiliar(view.features)) {
    return {least_of(view.regrets), now.window_seconds, Rule::kAnalytic, Cause::kUnfamiliar,
            *feature};
  }
  return {least_of(policy.network->values(view, kTrust)), now.window_seconds, Rule::kLearned};
}

// The work at risk at which a checkpoint must begin. The bound is on the job directory's tier, so
// that it holds for any failure.
double latest_cut_seconds(double max_loss_seconds, const JobCosts& choices) {
  return (1 - 2 * kTolerance) * max_loss_seconds - kMargin * choices.anchor().overlap_seconds() -
         aim_patience_seconds(choices.step_seconds());
}

// Whatever the bound, the job works for as long as it is stalled.
double earliest_cut_seconds(const JobCosts& choices) {
  const CutCost& cost = choices.anywhere()[kJob];
  return std::max(cost.stall_seconds, cost.overlap_seconds());
}

void bound_loss(double max_loss_seconds, const JobCosts& choices, const Situation& now,
                Decision& decision) {
  const double most =
      std::max(latest_cut_seconds(max_loss_seconds, choices), earliest_cut_seconds(choices));
  const double left = most - now.standing.at_risk_seconds[kJob];
  const bool delays =
      decision.action < kJob && kMargin * now.here.cost[decision.action].overlap_seconds() +
                                        aim_patience_seconds(choices.step_seconds()) >
                                    left;
  if (decision.action != kJob && (left <= kTolerance * most || delays)) {
    decision.action = kJob;
    decision.cause = Cause::kMaxLoss;
  }
  decision.wait_seconds = std::min(decision.wait_seconds, left);
}

}  // namespace

JobCosts Policy::choices(const JobCosts& costs) const {
  if (rule == Rule::kYoungDaly || rule == Rule::kFixed)
    return costs.cut_anywhere().in_job_directory();
  const bool has_time =
      aim_patience_seconds(costs.step_seconds()) <= kMostAimingShare * max_loss_seconds;
  return has_time ? costs : costs.cut_anywhere();
}

bool Policy::can_bound_loss(const JobCosts& choices) const {
  return latest_cut_seconds(max_loss_seconds, choices) >= earliest_cut_seconds(choices);
}

Decision Policy::decide(const JobCosts& choices, const Situation& now) const {
  Decision decision = by_rule(*this, now);
  if (max_loss_seconds != kNever) bound_loss(max_loss_seconds, choices, now, decision);
  // The last checkpoint must not have to wait for this one.
  if (decision.action != kGoOn &&
      now.here.wait_seconds + now.here.cost[decision.action].commit_seconds >
          now.standing.deadline_seconds) {
    decision.action = kGoOn;
    decision.wait_seconds = now.window_seconds;
  }
  return decision;
}

double stop_lead_seconds(const CutCost& anchor) {
  return kMargin * anchor.commit_seconds + kStopSeconds;
}

std::string time_text(double seconds) {
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string reason_for(const Decision& decision, const Situation& now) {
  if (decision.cause == Cause::kMeasure) return "an early one shows what a checkpoint costs";
  const auto level =
      decision.action == kGoOn ? Outlook(now).nearest_level() : static_cast<Level>(decision.action);
  const std::string at_risk = time_text(now.standing.at_risk_seconds[level]);
  if (decision.cause == Cause::kMaxLoss)
    return fmt::format("{} of work is at risk, which nears --max-loss", at_risk);
  std::string reason = fmt::format(
      "{} of work is at risk, a {} checkpoint stalls {} here, and a failure comes every {}",
      at_risk, kLevelNames[level], time_text(now.here.cost[level].stall_seconds),
      time_text(1 / (decision.rule == Rule::kYoungDaly ? now.hazard.mean_rate : now.hazard.rate)));
  if (now.standing.deadline_seconds != kNever)
    reason += fmt::format("; the job stops in {}", time_text(now.standing.deadline_seconds));
  if (decision.cause == Cause::kUnfamiliar) {
    reason += fmt::format("; the network was not trained on this value of `{}`",
                          kFeatureNames.at(decision.feature));
  }
  return reason;
}

}  // namespace reprise::policy
