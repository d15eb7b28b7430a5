#include "coordinator/policy/situation.h"

#include <algorithm>

#include "coordinator/policy/outlook.h"

namespace reprise::policy {
namespace {

// An interval that is off by a sixteenth wastes 0.2% more than the best.
constexpr double kWindowsPerInterval = 8;
constexpr double kLeastWindowSeconds = 0.02;

}  // namespace

Situation situate(const JobCosts& costs, const Standing& standing, const Hazard& hazard) {
  Situation now{standing, hazard, costs.offered(), costs.usual(kNever)};
  now.surcharge_seconds =
      std::max(0.0, costs.anchor().stall_seconds - now.usual[kJob].stall_seconds) / kCutsPerAnchor;
  Outlook outlook(now);
  // A step that is long beside the interval seldom offers its cheapest cut in time.
  if (const double choice_seconds = outlook.interval_seconds(kLocal);
      choice_seconds < costs.step_seconds()) {
    now.usual = costs.usual(choice_seconds);
    outlook = Outlook(now);
  }
  const double interval = outlook.interval_seconds(kLocal);
  const double window = std::max(interval / kWindowsPerInterval, kLeastWindowSeconds);
  const double phase = standing.phase_seconds;
  now.here = costs.cheapest(phase, 0, window);
  now.window_seconds = std::max(window, now.here.wait_seconds * (1 + 1e-6));
  const double worked = standing.at_risk_seconds[outlook.nearest_level()];
  // Soon after a checkpoint there is nothing to decide, unless a cheap cut could be missed.
  if (costs.step_seconds() <= window)
    now.window_seconds = std::max(now.window_seconds, interval / 2 - worked);
  const double slack = std::min(window, costs.step_seconds() / 2);
  const auto near = [&](double due) {
    const double first = now.window_seconds;
    return std::array{
        costs.cheapest(phase, std::max(first, due - slack), 2 * slack),
        costs.cheapest(phase, std::max(first, due - costs.step_seconds() / 2), kNever)};
  };
  const auto [due, cheapest] = near(interval - worked);
  now.ahead = {costs.cheapest(phase, now.window_seconds, window), due, cheapest};
  now.then = near(now.here.wait_seconds + interval);
  return now;
}

}  // namespace reprise::policy
