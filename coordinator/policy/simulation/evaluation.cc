#include "coordinator/policy/simulation/evaluation.h"

#include <algorithm>
#include <future>

#include "coordinator/policy/simulation/dice.h"

namespace reprise::policy {
namespace {

// Failures cluster, so the interval comes from stretches of the trace and not from single gaps.
constexpr size_t kBlocks = 20;
// Student's t at 97.5%, by degrees of freedom from 1.
constexpr std::array<double, kBlocks - 1> kStudent{12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36,
                                                   2.31,  2.26, 2.23, 2.20, 2.18, 2.16, 2.14,
                                                   2.13,  2.12, 2.11, 2.10, 2.09};
constexpr double kMostReplays = 32;
// A sample has so many stretches, and about so many outages at least.
constexpr int kStretches = 200;
constexpr double kLeastOutages = 40;
// Periods are tried around Daly's. Where failures cluster, the best is far longer.
constexpr int kDoublingsBelow = 2;
constexpr int kDoublingsAbove = 7;

using Replay = std::vector<Failure>;

// Stretches that are evenly spread in time, and together that share of it, joined. Taken by the
// failures' numbers, they could all lie in one storm.
std::vector<double> sample(const std::vector<double>& seconds, double share) {
  if (share >= 1) return seconds;
  const double spacing = seconds.back() / kStretches;
  std::vector<double> sampled;
  for (const double at : seconds) {
    const double stretch = std::floor(at / spacing);
    const double into = at - stretch * spacing;
    if (into < share * spacing) sampled.push_back(stretch * share * spacing + into);
  }
  return sampled.size() >= kLeastOutages / 2 ? sampled : seconds;
}

std::vector<Replay> draw_replays(const Trial& trial, double mean_gap) {
  const double window =
      situate(trial.job.costs, {}, FailureWatch(mean_gap).hazard()).window_seconds;
  const double all_seconds = trial.failure_seconds.back();
  const double affordable =
      trial.most_decisions / (all_seconds / window + trial.failure_seconds.size());
  const std::vector<double> seconds =
      sample(trial.failure_seconds, std::max(affordable, kLeastOutages * mean_gap / all_seconds));
  std::vector<Replay> replays(trial.node_share == 0 ? 1
                                                    : std::clamp(affordable, 1.0, kMostReplays));
  Dice dice(trial.seed);
  for (Replay& replay : replays) {
    for (const double at : seconds)
      replay.push_back({at, dice.chance(trial.node_share) ? kPartner : kLocal});
  }
  return replays;
}

Waste measure(std::span<const Replay> replays, const std::function<Simulated(const Replay&)>& run) {
  const Replay& times = replays.front();
  std::vector<size_t> edges{0};
  for (size_t block = 1; block <= kBlocks; ++block) {
    const double seconds = times.back().seconds * block / kBlocks;
    edges.push_back(
        std::ranges::lower_bound(times.begin(), times.end() - 1, seconds, {}, &Failure::seconds) -
        times.begin());
  }
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  const size_t blocks = edges.size() - 1;
  std::vector<double> wasted(blocks);
  Waste waste;
  for (const Replay& replay : replays) {
    const std::vector<double> so_far = run(replay).wasted_seconds;
    for (size_t block = 0; block < blocks; ++block)
      wasted[block] += (so_far[edges[block + 1]] - so_far[edges[block]]) / replays.size();
    waste.share += so_far.back() / times.back().seconds / replays.size();
  }
  if (blocks == 1) return waste;
  double squares = 0;
  for (size_t block = 0; block < blocks; ++block) {
    const double seconds = times[edges[block + 1]].seconds - times[edges[block]].seconds;
    squares += std::pow(wasted[block] - waste.share * seconds, 2);
  }
  const double half =
      kStudent[blocks - 2] * std::sqrt(squares * blocks / (blocks - 1)) / times.back().seconds;
  waste.low = std::max(0.0, waste.share - half);
  waste.high = std::min(1.0, waste.share + half);
  return waste;
}

Waste measure(std::span<const Replay> replays, const Policy& policy, const SimulatedJob& job) {
  return measure(replays, [&](const Replay& replay) { return simulate(policy, job, replay); });
}

// In half doublings, and then finely around the best of those.
void tune_fixed(std::span<const Replay> replays, const SimulatedJob& job, double mean_gap,
                Evaluation& result) {
  const auto attempt = [&](double period) {
    const Waste waste = measure(replays, {.rule = Rule::kFixed, .period_seconds = period}, job);
    if (waste.share >= result.fixed.share) return;
    result.fixed = waste;
    result.fixed_period_seconds = period;
  };
  const double daly = daly_interval_seconds(job.costs.anywhere()[kJob].stall_seconds, 1 / mean_gap);
  for (int half = -2 * kDoublingsBelow; half <= 2 * kDoublingsAbove; ++half)
    attempt(daly * std::exp2(half / 2.0));
  const double coarse = result.fixed_period_seconds;
  for (const int sixth : {-2, -1, 1, 2}) attempt(coarse * std::exp2(sixth / 6.0));
}

}  // namespace

double mean_gap_seconds(std::span<const double> failure_seconds, double restart_seconds) {
  double running = 0;
  size_t outages = 0;
  for (size_t at = 1; at < failure_seconds.size(); ++at) {
    const double ran = failure_seconds[at] - failure_seconds[at - 1] - restart_seconds;
    running += std::max(ran, 0.0);
    outages += ran > 0;
  }
  return outages == 0 ? 0 : running / outages;
}

Evaluation evaluate(const Trial& trial, const Network& network) {
  const double mean_gap = mean_gap_seconds(trial.failure_seconds, trial.job.restart_seconds);
  const std::vector<Replay> replays = draw_replays(trial, mean_gap);
  // They differ only for a job that has other tiers than its directory.
  const std::span<const Replay> one = std::span(replays).first(1);
  const Policy analytic{Rule::kAnalytic};
  const Policy learned{Rule::kLearned, std::make_shared<Network>(network)};
  SimulatedJob job = trial.job;
  std::future<Waste> beside =
      std::async(std::launch::async, [&] { return measure(replays, learned, trial.job); });

  Evaluation result{
      .fixed = {kNever},
      .young_daly = measure(one, {Rule::kYoungDaly}, job),
      .analytic = measure(replays, analytic, job),
      .clairvoyant =
          measure(replays, [&](const Replay& replay) { return simulate_clairvoyant(job, replay); }),
      .failures = one.front().size(),
      .replays = replays.size()};
  tune_fixed(one, job, mean_gap, result);
  const bool has_tiers = job.costs.offered()[kLocal] || job.costs.offered()[kPartner];
  job.costs = job.costs.in_job_directory();
  result.without_tier = has_tiers ? measure(one, analytic, job) : result.analytic;
  job.costs = job.costs.cut_anywhere();
  result.without_either = measure(one, analytic, job);
  result.learned = beside.get();
  return result;
}

}  // namespace reprise::policy
