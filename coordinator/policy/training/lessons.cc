#include "coordinator/policy/training/lessons.h"

#include <algorithm>
#include <utility>

#include "coordinator/policy/simulation/job_shape.h"

namespace reprise::policy {
namespace {

// Only ratios matter.
constexpr double kMeanGapSeconds = 1e5;

// A valley in which the stored bytes fall and rise again, or a random walk.
std::vector<JobShape::Position> draw_positions(Dice& dice) {
  const size_t length = 1 + dice.below(24);
  const double depth = dice.chance(0.2) ? 1 : dice.spread(0.03, 1);
  const double bottom = dice.unit();
  const bool walks = dice.chance(0.4);
  double height = dice.unit();
  std::vector<JobShape::Position> positions;
  for (size_t at = 0; at < length; ++at) {
    const double phase = (at + 0.5) / length;
    height = walks ? std::clamp(height + 0.3 * dice.normal(), 0.0, 1.0)
                   : std::max((bottom - phase) / bottom, (phase - bottom) / (1 - bottom));
    const double stored = depth + (1 - depth) * height;
    positions.push_back({stored, (1 + stored) / 2});
  }
  return positions;
}

SimulatedJob draw_job(Dice& dice) {
  JobShape shape{draw_positions(dice), dice.spread(1, 4)};
  const double whole = kMeanGapSeconds * dice.spread(dice.chance(0.2) ? 1e-6 : 1e-4, 0.3);
  const double speedup = dice.spread(1.5, 40);
  shape.whole_seconds = {whole / speedup, whole / std::pow(speedup, dice.between(0.3, 0.95)),
                         whole};
  if (dice.chance(0.2)) shape.whole_seconds[kLocal] = shape.whole_seconds[kPartner] = 0;
  if (dice.chance(0.25)) shape.whole_seconds[dice.below(2)] = 0;
  if (dice.chance(0.7)) shape.fixed_seconds = whole * dice.spread(0.003, 0.5);
  if (shape.fixed_seconds != 0 && dice.chance(0.5)) shape.waited_share = dice.unit() * dice.unit();
  const double interval = daly_interval_seconds(whole / 4, 1 / kMeanGapSeconds);
  shape.step_seconds = interval * (dice.chance(0.6) ? 1e-3 : dice.spread(0.01, 1.5));
  SimulatedJob job{shape.costs(), kMeanGapSeconds * dice.spread(1e-3, 0.4),
                   FailureWatch(kMeanGapSeconds * std::exp(1.5 * dice.normal()))};
  if (dice.chance(0.2))
    job.allocation_seconds = job.restart_seconds + 4 * whole + interval * dice.spread(2, 50);
  return job;
}

}  // namespace

Lesson::Lesson(Dice& dice, double decisions)
    : job_(draw_job(dice)),
      weibull_shape_(dice.chance(0.35) ? 1 : dice.between(0.5, 1.4)),
      burst_chance_(dice.chance(0.3) ? dice.between(0, 0.5) : 0),
      burst_scale_(dice.spread(0.003, 0.1)) {
  shares_[kJob] = dice.chance(0.4) ? 0 : dice.spread(0.005, 0.4);
  shares_[kPartner] = (1 - shares_[kJob]) * dice.unit() * dice.between(0.2, 1);
  shares_[kLocal] = 1 - shares_[kPartner] - shares_[kJob];

  const size_t nearest =
      std::ranges::find(job_.costs.offered(), true) - job_.costs.offered().begin();
  const double nearest_cost = job_.costs.anywhere()[nearest].stall_seconds;
  const double length = decisions * daly_interval_seconds(nearest_cost, 1 / kMeanGapSeconds) / 8;
  const double jump_chance = dice.chance(0.4) ? 0 : dice.spread(0.003, 0.03);
  const double usual_scale = kMeanGapSeconds / std::tgamma(1 + 1 / weibull_shape_);
  double scale = usual_scale;
  const double age = dice.chance(0.1) ? dice.between(0, 3) : dice.spread(3, 1000);
  for (double seconds = -age * kMeanGapSeconds; seconds < length;) {
    if (dice.chance(jump_chance)) scale = usual_scale * dice.spread(0.1, 10);
    const bool bursts = dice.chance(burst_chance_);
    const double draw = dice.exponential();
    const double gap = scale * (bursts ? burst_scale_ * draw : std::pow(draw, 1 / weibull_shape_));
    const double begin = std::exchange(seconds, seconds + gap);
    if (seconds > 0) {
      failures_.push_back({std::min(seconds, length), draw_reach(dice)});
      gaps_.push_back({begin, scale});
    }
    const double ran = std::min(seconds, 0.0) - begin - job_.restart_seconds;
    if (ran <= 0) continue;
    job_.watch.run(ran);
    if (seconds <= 0) job_.watch.fail(draw_reach(dice));
  }
}

Level Lesson::draw_reach(Dice& dice) const {
  const double draw = dice.unit();
  if (draw < shares_[kLocal]) return kLocal;
  return draw < 1 - shares_[kJob] ? kPartner : kJob;
}

ByLevel<double> Lesson::rates(double from_seconds, double length_seconds) const {
  const Gap& gap = *--std::ranges::upper_bound(gaps_, from_seconds, {}, &Gap::begin_seconds);
  const double age = from_seconds - gap.begin_seconds;
  const auto survival = [&](double seconds) {
    const double scaled = seconds / gap.scale_seconds;
    return burst_chance_ * std::exp(-scaled / burst_scale_) +
           (1 - burst_chance_) * std::exp(-std::pow(scaled, weibull_shape_));
  };
  const double rate = std::log(survival(age) / survival(age + length_seconds)) / length_seconds;
  return {rate * shares_[kLocal], rate * shares_[kPartner], rate * shares_[kJob]};
}

}  // namespace reprise::policy
