#include "coordinator/policy/measured_costs.h"

#include <algorithm>

namespace reprise::policy {
namespace {

constexpr ByLevel<msg::Tier> kTiers{msg::Tier::kLocal, msg::Tier::kPartner, msg::Tier::kJob};
constexpr std::chrono::minutes kLongestStep{10};
// A tier that has not been measured is taken to be this much faster than the job directory, so it
// is tried if that would be worth while.
constexpr ByLevel<double> kHopedSpeedup{10, 4, 1};

CutCost cut_cost_of(const profile::Cost& cost, double speedup = 1) {
  const double held = *cost.stall_seconds - cost.wait_seconds;
  return {held + cost.wait_seconds / speedup, held + (cost.commit_seconds - held) / speedup,
          *cost.restore_seconds};
}

}  // namespace

msg::Tier tier_of(Level level) { return kTiers[level]; }

Level level_of(msg::Tier tier) {
  return static_cast<Level>(std::ranges::find(kTiers, tier) - kTiers.begin());
}

bool can_aim_in(const msg::StepShape& step) {
  return !step.positions.empty() && std::chrono::nanoseconds(step.nanoseconds) <= kLongestStep;
}

std::optional<JobCosts> measured_costs(const profile::CostModel& model, const Means& means) {
  const std::optional<profile::Cost> anchor = model.like_last({.stores_all = true});
  if (!anchor) return std::nullopt;
  std::vector<ByLevel<CutCost>> positions;
  for (const Level level : kLevels) {
    const bool measured = model.has_measured(tier_of(level));
    const profile::Way way{means.recipes, measured ? tier_of(level) : msg::Tier::kJob};
    std::vector<profile::Cost> along = model.along_step(way);
    if (along.empty()) along.push_back(*model.like_last(way));
    positions.resize(along.size());
    for (size_t at = 0; at < along.size(); ++at)
      positions[at][level] = cut_cost_of(along[at], measured ? 1 : kHopedSpeedup[level]);
  }
  const JobCosts costs(positions, static_cast<double>(model.leading().nanoseconds) / 1e9,
                       means.offered, cut_cost_of(*anchor));
  const bool aims = means.aims && std::ranges::all_of(model.shapes().ranks, can_aim_in);
  return aims ? costs : costs.cut_anywhere();
}

}  // namespace reprise::policy
