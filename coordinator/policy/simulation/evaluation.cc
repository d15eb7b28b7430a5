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
constexpr double kLeastGaps = 2 * kBlocks;
// Periods are tried from an eighth of Daly's to eight times it.
constexpr int kPeriodsInADoubling = 6;

using Replay = std::vector<Failure>;

// Evenly spread stretches, joined.
std::vector<double> sample(const std::vector<double>& seconds, size_t gaps) {
  const size_t all = seconds.size() - 1;
  if (gaps >= all) return seconds;
  std::vector<double> sampled{0};
  for (size_t block = 0; block < kBlocks; ++block) {
    const size_t first = block * all / kBlocks;
    for (size_t at = first; at < first + gaps / kBlocks; ++at)
      sampled.push_back(sampled.back() + seconds[at + 1] - seconds[at]);
  }
  return sampled;
}

std::vector<Replay> draw_replays(const Trial& trial, double mean_gap_seconds) {
  const double window =
      situate(trial.job.costs, {}, FailureWatch(mean_gap_seconds).hazard()).window_seconds;
  const double gaps = trial.most_decisions / (1 + mean_gap_seconds / window);
  const std::vector<double> seconds = sample(trial.failure_seconds, std::max(gaps, kLeastGaps));
  std::vector<Replay> replays(
      trial.node_share == 0 ? 1 : std::clamp(gaps / seconds.size(), 1.0, kMostReplays));
  Dice dice(trial.seed);
  for (Replay& replay : replays) {
    for (const double at : seconds)
      replay.push_back({at, dice.chance(trial.node_share) ? kPartner : kLocal});
  }
  return replays;
}

Waste measure(std::span<const Replay> replays, const std::function<Simulated(const Replay&)>& run) {
  const Replay& times = replays.front();
  const size_t gaps = times.size() - 1;
  const size_t blocks = std::min(gaps, kBlocks);
  const auto edge = [&](size_t block) { return block * gaps / blocks; };
  std::vector<double> wasted(blocks);
  Waste waste;
  for (const Replay& replay : replays) {
    const std::vector<double> so_far = run(replay).wasted_seconds;
    for (size_t block = 0; block < blocks; ++block)
      wasted[block] += (so_far[edge(block + 1)] - so_far[edge(block)]) / replays.size();
    waste.share += so_far.back() / times.back().seconds / replays.size();
  }
  if (blocks == 1) return waste;
  double squares = 0;
  for (size_t block = 0; block < blocks; ++block) {
    const double seconds = times[edge(block + 1)].seconds - times[edge(block)].seconds;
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

}  // namespace

Evaluation evaluate(const Trial& trial, const Network& network) {
  const double mean_gap = trial.failure_seconds.back() / (trial.failure_seconds.size() - 1);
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
  const double daly = daly_interval_seconds(job.costs.anywhere()[kJob].stall_seconds, 1 / mean_gap);
  for (int step = -3 * kPeriodsInADoubling; step <= 3 * kPeriodsInADoubling; ++step) {
    const double period = daly * std::exp2(static_cast<double>(step) / kPeriodsInADoubling);
    const Waste waste = measure(one, {.rule = Rule::kFixed, .period_seconds = period}, job);
    if (waste.share >= result.fixed.share) continue;
    result.fixed = waste;
    result.fixed_period_seconds = period;
  }
  const bool has_tiers = job.costs.offered()[kLocal] || job.costs.offered()[kPartner];
  job.costs = job.costs.in_job_directory();
  result.without_tier = has_tiers ? measure(one, analytic, job) : result.analytic;
  job.costs = job.costs.cut_anywhere();
  result.without_either = measure(one, analytic, job);
  result.learned = beside.get();
  return result;
}

}  // namespace reprise::policy
