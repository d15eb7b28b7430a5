#include "bench/held_out.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace reprise::bench {
namespace {

using namespace policy;

constexpr double kDay = 86400;
constexpr std::array kShapes{"example", "stairs", "two valleys", "one dip", "flat"};
constexpr std::array kProcesses{"lognormal", "cascades", "daily", "wear"};

void shape_step(size_t kind, Dice& dice, JobShape& shape) {
  if (kind == 0) return;
  const double depth = dice.between(0.1, 0.6);
  constexpr int kLength = 200;
  shape.anchor_stored = 1;
  shape.positions.clear();
  for (int at = 0; at < kLength; ++at) {
    const double phase = static_cast<double>(at) / kLength;
    const std::array heights{std::floor(4 * phase) / 3,
                             std::abs(std::sin(2 * std::numbers::pi * phase)) + phase / 4,
                             at == kLength / 3 ? 0.0 : 1.0, 1.0};
    const double stored = depth + (1 - depth) * std::min(1.0, heights.at(kind - 1));
    shape.positions.push_back({stored, stored});
  }
}

// With a mean of about 1.
double draw_gap(size_t process, double days, Dice& dice) {
  if (process == 0) return std::exp(1.2 * dice.normal() - 0.72);
  if (process == 1) {
    // One failure in three brings a run of others, each sooner than the last.
    double gap = 1.4 * dice.exponential();
    while (dice.chance(1.0 / 3)) gap /= 6;
    return gap;
  }
  if (process == 2) return dice.exponential() * (1 + 0.8 * std::sin(2 * std::numbers::pi * days));
  return (dice.exponential() + dice.exponential()) / 2;
}

}  // namespace

SimulatedJob Scenario::job() const {
  return {shape.costs(), restart_seconds, FailureWatch(prior_seconds), allocation_seconds};
}

void Scenario::add_failures(size_t count, double speed, Dice& dice,
                            std::vector<Failure>& failures) const {
  // A trace is begun anywhere and stretched a little, so that no interval fits it by luck.
  const size_t first = trace != nullptr ? dice.below(trace->gaps.size()) : 0;
  const double stretch = dice.spread(0.8, 1.25);
  for (size_t at = 0; at < count; ++at) {
    const double last = failures.empty() ? 0 : failures.back().seconds;
    const double gap = trace != nullptr ? stretch * trace->gaps[(first + at) % trace->gaps.size()]
                                        : mean_gap_seconds * draw_gap(process, last / kDay, dice);
    const double reach = dice.unit();
    const Level nearer = reach < all_nodes_share + node_share ? kPartner : kLocal;
    failures.push_back({last + gap / speed, reach < all_nodes_share ? kJob : nearer});
  }
}

Scenario draw_scenario(uint64_t seed, const std::vector<Trace>& traces) {
  Dice dice(seed);
  Scenario scenario{.shape = reference_shape(), .process = dice.below(kProcesses.size())};
  JobShape& shape = scenario.shape;
  const size_t kind = dice.below(kShapes.size());
  shape_step(kind, dice, shape);
  scenario.mean_gap_seconds = dice.spread(1800, kDay);
  if (const size_t choice = dice.below(10); choice < traces.size()) {
    scenario.trace = &traces[choice];
    const std::vector<double>& gaps = scenario.trace->gaps;
    scenario.mean_gap_seconds = std::accumulate(gaps.begin(), gaps.end(), 0.0) / gaps.size();
  }
  const double gigabytes = dice.spread(8, 140);
  shape.whole_seconds = {gigabytes / dice.spread(3, 12), gigabytes / dice.spread(1.2, 3),
                         gigabytes / dice.spread(0.25, 1.2)};
  // Nobody runs a job that cannot be saved between two failures.
  shape.whole_seconds[kJob] = std::min(shape.whole_seconds[kJob], scenario.mean_gap_seconds / 4);
  const bool has_tiers = dice.chance(0.8);
  if (!has_tiers) shape.whole_seconds[kLocal] = shape.whole_seconds[kPartner] = 0;
  shape.fixed_seconds = dice.between(0.5, 5);
  shape.waited_share = dice.chance(0.7) ? 1 : dice.between(0.2, 1);
  shape.step_seconds = dice.spread(0.2, 200);
  scenario.restart_seconds = dice.spread(30, 300);
  scenario.prior_seconds = scenario.mean_gap_seconds * dice.spread(0.3, 3);
  if (dice.chance(0.15)) scenario.allocation_seconds = dice.spread(4 * 3600, 2 * kDay);
  scenario.node_share = dice.between(0.05, 0.5);
  scenario.all_nodes_share = dice.chance(0.5) ? 0 : dice.between(0, 0.1);
  scenario.name = fmt::format(
      "{}, {}{}, a failure every {}", kShapes.at(kind),
      scenario.trace != nullptr ? scenario.trace->name : kProcesses.at(scenario.process),
      has_tiers ? "" : ", no tiers", time_text(scenario.mean_gap_seconds));
  return scenario;
}

}  // namespace reprise::bench
