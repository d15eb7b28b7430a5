#include "coordinator/policy/training/experience.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reprise::policy {
namespace {

// In intervals of the nearest tier. Beyond it, the analytic forecast stands uncorrected.
constexpr double kHorizon = 2;

// The analytic rule's, and what failures during the coming commits will undo. The rule can ignore
// that, since every second of work meets it once. Left out here, it would fall due in lumps, which
// a discount rewards putting off.
class Forecast {
 public:
  Forecast(const Situation& now, const Outlook& outlook) : outlook_(outlook) {
    for (const Level reach : kLevels) {
      undone_[reach] = now.hazard.rate * now.hazard.shares[reach] *
                       now.usual[outlook.level_for(reach)].commit_seconds;
    }
  }

  [[nodiscard]] double ahead(const ByLevel<double>& at_risk_seconds,
                             double deadline_seconds) const {
    return std::inner_product(undone_.begin(), undone_.end(), at_risk_seconds.begin(),
                              outlook_.waste_ahead(at_risk_seconds, deadline_seconds));
  }
  [[nodiscard]] double rate() const {
    return std::accumulate(undone_.begin(), undone_.end(), outlook_.waste_rate());
  }

 private:
  const Outlook& outlook_;
  ByLevel<double> undone_{};
};

// The cost of a failure once the job has worked on for a while.
double cost_of_failure(const Forecast& forecast, const Standing& standing, Level reach,
                       double worked_seconds) {
  ByLevel<double> left{};
  for (const Level level : kLevels)
    left[level] = std::max(0.0, standing.at_risk_seconds[level] - standing.at_risk_seconds[reach]);
  return standing.at_risk_seconds[reach] + worked_seconds + standing.restore_seconds[reach] +
         forecast.ahead(left, standing.deadline_seconds);
}

struct Expected {
  double waste = 0;  // Beyond the forecast's rate.
  double survival = 1;
};

Expected expect(const Situation& now, const Outlook& outlook, const Passage& passage,
                const Standing& next, const ByLevel<double>& rates) {
  const Forecast forecast(now, outlook);
  const double rate = std::accumulate(rates.begin(), rates.end(), 1e-18);
  Expected expected;
  // `worked` is from `standing` to the middle of these seconds.
  const auto pass = [&](double seconds, bool stalls, const Standing& standing, double worked) {
    double waste_rate = (stalls ? 1 : 0) - forecast.rate();
    for (const Level reach : kLevels) {
      // No action avoids the usual restore.
      waste_rate += rates[reach] * (cost_of_failure(forecast, standing, reach, worked) -
                                    now.usual[outlook.level_for(reach)].restore_seconds);
    }
    expected.waste += waste_rate * expected.survival * -std::expm1(-rate * seconds) / rate;
    expected.survival *= std::exp(-rate * seconds);
  };
  const auto& [before, stall, after, rest] = passage;
  pass(before, false, now.standing, before / 2);
  pass(stall, true, now.standing, before);
  pass(after, false, now.standing, before + after / 2);
  pass(rest, false, next, -rest / 2);
  return expected;
}

// The estimates move meanwhile, and the next values are relative to a forecast that has moved with
// them. That matters for the work that any failure would undo. For the rest, failures move the
// estimates back.
double forecast_at(const Standing& next, const Forecast& before, const Forecast& moved) {
  ByLevel<double> common;
  common.fill(next.at_risk_seconds[kLocal]);
  const auto burden = [&](const Forecast& by) {
    return by.ahead(common, next.deadline_seconds) - by.ahead({}, next.deadline_seconds);
  };
  return before.ahead(next.at_risk_seconds, next.deadline_seconds) + burden(moved) - burden(before);
}

}  // namespace

void Experience::add(const Situation& now, size_t action, const Passage& passage,
                     const Situation& next, const ByLevel<double>& rates) {
  const Outlook outlook(now);
  const Outlook next_outlook(next);
  const Forecast forecast(now, outlook);
  const Expected expected = expect(now, outlook, passage, next.standing, rates);
  const double waste =
      expected.waste + (action == kGoOn ? 0 : now.surcharge_seconds) -
      forecast.ahead(now.standing.at_risk_seconds, now.standing.deadline_seconds) +
      expected.survival * forecast_at(next.standing, forecast, Forecast(next, next_outlook));

  // The discount applies within the passage too, or a long one would seem unlike two short ones.
  const double horizons = passage.seconds() / (kHorizon * outlook.interval_seconds(kLocal));
  Outcome outcome{.next = view_of(next, next_outlook)};
  outcome.waste = waste * -std::expm1(-horizons) / horizons / view.unit_seconds;
  if (next.standing.deadline_seconds > 0) {
    outcome.discount =
        expected.survival * std::exp(-horizons) * outcome.next.unit_seconds / view.unit_seconds;
  }
  outcomes[action] = outcome;
}

}  // namespace reprise::policy
