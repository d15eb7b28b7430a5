#include "coordinator/policy/failure_watch.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace reprise::policy {
namespace {

// As if five failures had been seen.
constexpr ByLevel<double> kPriorReaches{3.5, 1.25, 0.25};
constexpr double kReachesKept = 0.995;
constexpr double kGapsKept = 0.98;
// No memory is distrusted so far that it could not take over within a few failures.
constexpr double kTrustSpread = 0.06;
constexpr double kBurstTrust = 0.75;
// Times since a failure, in mean gaps.
constexpr double kLeastAge = 0.02;
constexpr double kUsualAge = 0.6;

}  // namespace

FailureWatch::FailureWatch(double prior_seconds)
    : memories_{{{0.99, 1, prior_seconds, 0.6},
                 {0.92, 1, prior_seconds, 0.3},
                 {0.6, 1, prior_seconds, 0.1}}},
      all_seconds_(prior_seconds),
      mean_log_gap_(-std::numbers::egamma),
      reaches_(kPriorReaches) {}

void FailureWatch::fail(Level reach) {
  const double gap = since_seconds_;
  since_seconds_ = 0;
  const double surprise = std::log(std::clamp(gap * blended_rate(), 1e-3, 10.0));
  mean_log_gap_ = kGapsKept * mean_log_gap_ + (1 - kGapsKept) * surprise;
  all_failures_ += 1;
  all_seconds_ += gap;

  double all_trust = 0;
  for (Memory& memory : memories_) {
    const double density = memory.failures / (memory.seconds + gap) *
                           std::pow(memory.seconds / (memory.seconds + gap), memory.failures);
    all_trust += memory.trust *= std::max(density, 1e-200);
    memory.failures = memory.kept * memory.failures + 1;
    memory.seconds = memory.kept * memory.seconds + gap;
  }
  for (Memory& memory : memories_)
    memory.trust = (1 - kTrustSpread) * memory.trust / all_trust + kTrustSpread / memories_.size();
  for (double& count : reaches_) count *= kReachesKept;
  reaches_[reach] += 1;
}

double FailureWatch::blended_rate() const {
  double rate = 0;
  double all_trust = 0;
  for (const Memory& memory : memories_) {
    // The present gap counts too. This is near enough to the chance of so long a one.
    const double expected = memory.failures * std::log1p(since_seconds_ / memory.seconds);
    const double trust = memory.trust * std::exp(-std::min(expected, 200.0));
    rate += trust * memory.failures / (memory.seconds + since_seconds_);
    all_trust += trust;
  }
  return rate / all_trust;
}

Hazard FailureWatch::hazard() const {
  const Memory& shortest = memories_.back();
  Hazard hazard{.rate = blended_rate(),
                .mean_rate = all_failures_ / (all_seconds_ + since_seconds_),
                .recent_rate = shortest.failures / (shortest.seconds + since_seconds_),
                .since_seconds = since_seconds_,
                .burstiness = -mean_log_gap_ - std::numbers::egamma,
                .failures = all_failures_ - 1};
  // As for gaps with a Weibull distribution: in clusters, the rate falls as a failure recedes.
  hazard.rate *= std::pow(std::max(kLeastAge, since_seconds_ * hazard.rate) / kUsualAge,
                          -std::clamp(kBurstTrust * hazard.burstiness, -0.3, 0.5));
  const double all = std::accumulate(reaches_.begin(), reaches_.end(), 0.0);
  for (const Level reach : kLevels) hazard.shares[reach] = std::max(reaches_[reach] / all, 1e-4);
  return hazard;
}

}  // namespace reprise::policy
