#include "coordinator/policy/outlook.h"

#include <algorithm>
#include <cmath>

namespace reprise::policy {
namespace {

constexpr double kLeastCostSeconds = 1e-4;

double round_trip_seconds(const CutCost& cost) {
  return cost.commit_seconds + cost.restore_seconds;
}

// The whole number n at which a/n + b·n is least, given a/b.
double best_count(double square) { return std::floor(0.5 + std::sqrt(0.25 + square)); }

}  // namespace

// This has the first terms of Daly's series, and like the exact answer ends near the mean gap.
double daly_interval_seconds(double cost_seconds, double failure_rate) {
  const double first_order =
      std::min(2.0, std::sqrt(2 * std::max(cost_seconds, kLeastCostSeconds) * failure_rate));
  return first_order / (1 + first_order / 3 + first_order * first_order / 9) / failure_rate;
}

Outlook::Outlook(const Situation& now) : surcharge_seconds_(now.surcharge_seconds) {
  const double rate = now.hazard.rate;
  const auto measure_from = [&](Level level) {
    chance_ =
        rate * daly_interval_seconds(now.usual[level].stall_seconds + surcharge_seconds_, rate);
    usual_seconds_ = round_trip_seconds(now.usual[level]);
  };
  measure_from(*std::ranges::find_if(kLevels, [&](Level level) { return now.offered[level]; }));
  choose_rungs(now);
  measure_from(nearest_level());
  double below = 0;
  for (Rung& rung : std::span(rungs_.data(), count_)) {
    rung.cost = std::max(price_seconds(now.usual[rung.level]) - below, kLeastCostSeconds);
    below += rung.cost;
  }
  set_intervals(rate);
}

double Outlook::price_seconds(const CutCost& cost) const {
  return cost.stall_seconds + surcharge_seconds_ +
         chance_ * (round_trip_seconds(cost) - usual_seconds_);
}

void Outlook::choose_rungs(const Situation& now) {
  double below = 0;
  double rate = 0;
  for (const Level level : kLevels) {
    rate += now.hazard.rate * now.hazard.shares[level];
    if (!now.offered[level]) continue;
    const double price = price_seconds(now.usual[level]);
    Rung rung{level, price - below, rate};
    // Using it every time is then better than every other time.
    while (count_ != 0 &&
           rung.cost * rungs_[count_ - 1].rate < 2 * rungs_[count_ - 1].cost * rung.rate) {
      rung.cost += rungs_[--count_].cost;
      rung.rate += rungs_[count_].rate;
    }
    rungs_[count_++] = rung;
    below = price;
    rate = 0;
  }
}

void Outlook::set_intervals(double failure_rate) {
  ByLevel<double> multiples{1};
  double cost = rungs_[0].cost;
  double rate = rungs_[0].rate;
  for (size_t at = 1; at < count_; ++at) {
    const Rung& rung = rungs_[at];
    const double before = multiples[at - 1];
    multiples[at] = before * best_count(rung.cost * rate / (cost * rung.rate) / (before * before));
    cost += rung.cost / multiples[at];
    rate += rung.rate * multiples[at];
  }
  const double first = daly_interval_seconds(cost * failure_rate / rate, failure_rate);
  for (size_t at = 0; at < count_; ++at) {
    Rung& rung = rungs_[at];
    rung.interval = first * multiples[at];
    // From here on, the rate at which that interval would be the best to first order.
    rung.rate = 2 * rung.cost / (rung.interval * rung.interval);
  }
}

const Outlook::Rung& Outlook::serving(Level level) const {
  return *std::ranges::find_if(rungs_, [&](const Rung& rung) { return rung.level >= level; });
}

double Outlook::Rung::carry(double at_risk, double seconds) const {
  return rate * seconds * (at_risk + seconds / 2 - interval);
}

double Outlook::Rung::ahead(double at_risk, double deadline) const {
  if (deadline <= 0) return 0;
  if (deadline > 8 * interval) {
    const double early = std::max(0.0, 1 - at_risk / interval);
    return -cost * early * early;
  }
  // What is left is best cut into equal parts, unless the first is already too long.
  const double all = at_risk + deadline;
  const double parts = best_count(all * all / (interval * interval));
  const double in_parts = (parts - 1) * cost + rate * (all * all / parts - at_risk * at_risk) / 2 -
                          rate * interval * deadline;
  if (at_risk <= all / parts) return in_parts;
  return std::min(cost + ahead(0, deadline), carry(at_risk, deadline));
}

double Outlook::waste_ahead(const ByLevel<double>& at_risk_seconds, double deadline_seconds) const {
  double waste = 0;
  for (const Rung& rung : rungs())
    waste += rung.ahead(at_risk_seconds[rung.level], deadline_seconds);
  return waste;
}

double Outlook::waste_rate() const {
  double rate = 0;
  for (const Rung& rung : rungs()) rate += rung.rate * rung.interval;
  return rate;
}

// If the next checkpoint is that cut, to that rung.
double Outlook::waste_with(const Standing& standing, const Candidate& cut, size_t rung) const {
  const CutCost& cost = cut.cost[rungs_[rung].level];
  const double left = standing.deadline_seconds - cut.wait_seconds;
  if (left < cost.commit_seconds) return kNever;
  double waste = price_seconds(cost);
  for (size_t at = 0; at < count_; ++at) {
    const Rung& own = rungs_[at];
    const double at_risk = standing.at_risk_seconds[own.level];
    // A safer tier has its next good chance when the one before it is due again.
    const double until =
        cut.wait_seconds + (at <= rung ? 0 : std::min(left, rungs_[rung].interval));
    waste += own.carry(at_risk, until) +
             own.ahead(at <= rung ? 0 : at_risk + until, standing.deadline_seconds - until);
  }
  return waste;
}

// Of the checkpoint after one that is taken here. In a long step, a cheap cut may be followed by
// none but dear ones, and taking it does not avoid them.
double Outlook::sequel_regret(const Situation& now) const {
  const Rung& nearest = rungs_[0];
  double least = kNever;
  for (const std::span<const Candidate> cuts :
       {std::span<const Candidate>(now.ahead), {now.then}}) {
    for (const Candidate& cut : cuts) {
      least = std::min(least, price_seconds(cut.cost[nearest.level]) +
                                  nearest.carry(0, cut.wait_seconds - now.here.wait_seconds));
    }
  }
  return least;
}

ByAction<double> Outlook::regrets(const Situation& now) const {
  const Standing& standing = now.standing;
  ByAction<double> waste;
  waste.fill(kNever);
  if (standing.deadline_seconds != kNever) {
    waste[kGoOn] = 0;
    for (const Rung& rung : rungs())
      waste[kGoOn] += rung.carry(standing.at_risk_seconds[rung.level], standing.deadline_seconds);
  }
  const double sequel = sequel_regret(now);
  for (size_t rung = 0; rung < count_; ++rung) {
    waste[rungs_[rung].level] = waste_with(standing, now.here, rung) + sequel;
    for (const Candidate& later : now.ahead)
      waste[kGoOn] = std::min(waste[kGoOn], waste_with(standing, later, rung));
  }
  const double least = waste_ahead(standing.at_risk_seconds, standing.deadline_seconds);
  for (double& regret : waste) regret -= least;
  return waste;
}

}  // namespace reprise::policy
