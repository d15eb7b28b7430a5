#include "coordinator/policy/features.h"

#include <algorithm>
#include <cmath>

namespace reprise::policy {
namespace {

// Into [-1, 1], for ratios of which large values all mean the same.
float squashed(double value) { return std::isinf(value) ? 1 : value / (1 + std::abs(value)); }

// These have no bound, so they are what can leave the range that a policy was trained on.
float logarithm(double ratio) { return std::log(static_cast<float>(ratio)) / 3; }

}  // namespace

const std::array<std::string_view, kFeatureCount> kFeatureNames{"local work at risk",
                                                                "partner work at risk",
                                                                "job work at risk",
                                                                "regret of going on",
                                                                "regret of local",
                                                                "regret of partner",
                                                                "regret of job",
                                                                "partner interval",
                                                                "job interval",
                                                                "partner cost",
                                                                "job cost",
                                                                "failures in an interval",
                                                                "cost here",
                                                                "cost at the next cut",
                                                                "cost at the cheapest cut",
                                                                "wait for the cheapest cut",
                                                                "overlap",
                                                                "job commit",
                                                                "restore now",
                                                                "job restore",
                                                                "mean failure rate",
                                                                "recent failure rate",
                                                                "time since a failure",
                                                                "burstiness",
                                                                "failures seen",
                                                                "share that takes a node",
                                                                "share that takes all nodes",
                                                                "deadline"};

View view_of(const Situation& now, const Outlook& outlook) {
  const Standing& standing = now.standing;
  const Hazard& hazard = now.hazard;
  const Level nearest = outlook.nearest_level();
  const CutCost& usual = now.usual[nearest];
  const double interval = outlook.interval_seconds(kLocal);
  const double unit = outlook.extra_cost_seconds(kLocal);

  View view{.unit_seconds = unit};
  std::ranges::transform(outlook.regrets(now), view.regrets.begin(),
                         [&](double regret) { return regret / unit; });
  const auto at_risk = [&](Level level) {
    return 2 * squashed(standing.at_risk_seconds[level] / outlook.interval_seconds(level)) - 1;
  };
  const auto regret = [&](Level level) {
    return squashed(2 * (view.regrets[level] - view.regrets[kGoOn]));
  };
  const auto rarer = [&](Level level) -> float {
    return 1 - interval / outlook.interval_seconds(level);
  };
  const auto dearer = [&](Level level) {
    return squashed(outlook.extra_cost_seconds(level) / unit / 4);
  };
  const auto cost = [&](const Candidate& cut) {
    return squashed(outlook.price_seconds(cut.cost[nearest]) / unit - 1);
  };
  const auto slower = [&](double seconds) {
    return squashed((seconds - usual.restore_seconds) / interval);
  };
  view.features = {at_risk(kLocal),
                   at_risk(kPartner),
                   at_risk(kJob),
                   squashed(2 * view.regrets[kGoOn]),
                   regret(kLocal),
                   regret(kPartner),
                   regret(kJob),
                   rarer(kPartner),
                   rarer(kJob),
                   dearer(kPartner),
                   dearer(kJob),
                   1 + logarithm(interval * hazard.rate),
                   cost(now.here),
                   cost(now.ahead.front()),
                   cost(now.ahead.back()),
                   squashed(now.ahead.back().wait_seconds / interval),
                   squashed(usual.overlap_seconds() / interval),
                   squashed(now.usual[kJob].commit_seconds / interval),
                   slower(standing.restore_seconds[kLocal]),
                   slower(now.usual[kJob].restore_seconds),
                   logarithm(hazard.mean_rate / hazard.rate),
                   3 * logarithm(hazard.recent_rate / hazard.rate),
                   2 * squashed(std::sqrt(hazard.since_seconds * hazard.rate)) - 1,
                   squashed(2 * hazard.burstiness),
                   squashed(hazard.failures / 8),
                   static_cast<float>(hazard.shares[kPartner]),
                   static_cast<float>(std::sqrt(hazard.shares[kJob])),
                   1 - squashed(standing.deadline_seconds / interval / 2)};
  return view;
}

}  // namespace reprise::policy
