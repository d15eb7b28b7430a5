// The analytic rule: what each action would waste, by a model that can be solved by hand. No I/O.
//
// Each tier is worth its extra cost over the one before it, against the failures that only it
// survives. That gives it a Young/Daly interval of its own, which is rounded to a multiple of the
// one before. A tier whose interval is hardly longer replaces that one. An action's regret is what
// it wastes beyond keeping to those intervals, at the usual cost, until the deadline.
#pragma once

#include "coordinator/policy/situation.h"

namespace reprise::policy {

// Of work between checkpoints that stall a job for `cost_seconds`, with failures during them.
[[nodiscard]] double daly_interval_seconds(double cost_seconds, double failure_rate);

class Outlook {
 public:
  // Reads the hazard, the tiers offered and their usual costs.
  explicit Outlook(const Situation& now);

  // Of the first tier in use that serves this level.
  [[nodiscard]] double interval_seconds(Level level) const { return serving(level).interval; }
  [[nodiscard]] double extra_cost_seconds(Level level) const { return serving(level).cost; }
  [[nodiscard]] Level level_for(Level level) const { return serving(level).level; }
  [[nodiscard]] Level nearest_level() const { return rungs_[0].level; }
  // The stall, the surcharge, and what a slower commit and restore than usual are likely to cost.
  [[nodiscard]] double price_seconds(const CutCost& cost) const;

  // kNever for a tier that is not in use, or that could not commit before the deadline.
  [[nodiscard]] ByAction<double> regrets(const Situation& now) const;

  // Seconds that will be wasted, beyond waste_rate() for each second from now on.
  [[nodiscard]] double waste_ahead(const ByLevel<double>& at_risk_seconds,
                                   double deadline_seconds) const;
  [[nodiscard]] double waste_rate() const;

 private:
  // A tier in use.
  struct Rung {
    Level level;
    double cost;  // Beyond that of the one before.
    double rate;  // Of failures that it is the first to survive.
    double interval;

    [[nodiscard]] double carry(double at_risk, double seconds) const;
    [[nodiscard]] double ahead(double at_risk, double deadline) const;
  };

  void choose_rungs(const Situation& now);
  void set_intervals(double failure_rate);
  [[nodiscard]] std::span<const Rung> rungs() const { return {rungs_.data(), count_}; }
  [[nodiscard]] const Rung& serving(Level level) const;
  [[nodiscard]] double waste_with(const Standing& standing, const Candidate& cut,
                                  size_t rung) const;

  [[nodiscard]] double sequel_regret(const Situation& now) const;

  double surcharge_seconds_;
  ByLevel<Rung> rungs_{};
  size_t count_ = 0;
  double chance_ = 0;         // That a checkpoint is ever restored.
  double usual_seconds_ = 0;  // To commit and restore the nearest tier.
};

}  // namespace reprise::policy
