// Measures the placement policies on scenarios that were left out of training.
//
//     policies [--scenarios N] [--policy FILE] [--verbose] [TRACE UNIT]...
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include "analysis/failures/failure_trace.h"
#include "bench/held_out.h"
#include "bench/tool.h"
#include "common/base/files.h"
#include "coordinator/policy/policy_file.h"

namespace reprise::bench {
namespace {

using namespace policy;

// Every scenario gets some batches, which give the means. It then gets more until it is clear on
// which side of its goal it lies.
constexpr size_t kLeastBatches = 10;
constexpr size_t kMostBatches = 200;
constexpr double kClearErrors = 2;
constexpr size_t kFailuresInABatch = 150;
constexpr double kSteadyGoal = 1.02;
constexpr double kShiftedGoal = 1.05;
constexpr double kYoungDalyGoal = 0.7;
// Around a shift. Only the later ones are measured.
constexpr size_t kFailuresBefore = 40;
constexpr size_t kFailuresAfter = 60;

struct Shift {
  const char* name;
  double cost = 1;
  double rate = 1;
};
constexpr std::array<Shift, 4> kShifts{
    {{"costs x10", 10}, {"costs /10", 0.1}, {"failures x10", 1, 10}, {"failures /10", 1, 0.1}}};

struct Ratio {
  double first = 0;    // After kLeastBatches.
  double settled = 0;  // After all.
};

struct Measured {
  std::string name;
  bool has_tiers = false;
  Ratio over_analytic;
  Ratio over_young_daly;
};

// The seconds wasted by the learned policy, the analytic rule and Young/Daly.
std::array<double, 3> run_batch(const Scenario& scenario, const Shift* shift, const Policy& learned,
                                Dice& dice) {
  SimulatedJob job = scenario.job();
  std::vector<Failure> failures;
  scenario.add_failures(shift != nullptr ? kFailuresBefore : kFailuresInABatch, 1, dice, failures);
  if (shift != nullptr) {
    JobShape shape = scenario.shape;
    for (double& seconds : shape.whole_seconds) seconds *= shift->cost;
    shape.fixed_seconds *= shift->cost;
    job.shift = {failures.back().seconds, shape.costs()};
    scenario.add_failures(kFailuresAfter, shift->rate, dice, failures);
  }
  const auto waste = [&](const Policy& policy) {
    const std::vector<double> wasted = simulate(policy, job, failures).wasted_seconds;
    return wasted.back() - (shift != nullptr ? wasted[kFailuresBefore - 1] : 0);
  };
  return {waste(learned), waste({Rule::kAnalytic}), waste({Rule::kYoungDaly})};
}

Measured measure(const Scenario& scenario, const Shift* shift, const Policy& learned) {
  Dice dice(1);
  std::vector<std::array<double, 3>> batches;
  std::array<double, 3> all{};
  Measured measured{scenario.name, scenario.shape.whole_seconds[kLocal] != 0};
  while (batches.size() < kMostBatches) {
    std::ranges::transform(all, batches.emplace_back(run_batch(scenario, shift, learned, dice)),
                           all.begin(), std::plus());
    const double ratio = measured.over_analytic.settled = all[0] / all[1];
    measured.over_young_daly.settled = all[0] / all[2];
    if (batches.size() <= kLeastBatches) {
      measured.over_analytic.first = ratio;
      measured.over_young_daly.first = all[0] / all[2];
    }
    double squares = 0;
    for (const auto& batch : batches) squares += std::pow(batch[0] - ratio * batch[1], 2);
    const double from_goal = std::abs(ratio - (shift != nullptr ? kShiftedGoal : kSteadyGoal));
    if (batches.size() >= kLeastBatches && from_goal > kClearErrors * std::sqrt(squares) / all[1])
      break;
  }
  return measured;
}

std::vector<Measured> measure_all(size_t count, uint64_t first_seed, const Shift* shift,
                                  const Policy& learned, const std::vector<Trace>& traces) {
  std::vector<Measured> all(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t at = next++; at < count; at = next++)
      all[at] = measure(draw_scenario(first_seed + at, traces), shift, learned);
  };
  std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();
  return all;
}

void print_row(const char* title, std::vector<Measured> all, Ratio Measured::* ratio, double goal) {
  if (all.empty()) return;
  std::ranges::sort(all, {}, [&](const Measured& one) { return (one.*ratio).settled; });
  double sum = 0;
  double squares = 0;
  for (const Measured& one : all) {
    sum += (one.*ratio).first;
    squares += std::pow((one.*ratio).first, 2);
  }
  const double mean = sum / all.size();
  const auto met =
      std::ranges::count_if(all, [&](const auto& one) { return (one.*ratio).settled <= goal; });
  fmt::print("{:<38} {:.4f} ± {:.4f}  best {:.3f}  worst {:.3f}  {} of {} within {}\n", title, mean,
             2 * std::sqrt(std::max(0.0, squares / all.size() - mean * mean) / all.size()),
             (all.front().*ratio).settled, (all.back().*ratio).settled, met, all.size(), goal);
  std::fflush(stdout);
}

// With the failure estimate and the situation, in a step that is long enough to be searched.
void time_decisions(const Policy& learned) {
  JobShape shape = reference_shape();
  shape.step_seconds = 300;
  while (shape.positions.size() < 5000)
    shape.positions.push_back(shape.positions[shape.positions.size() % 11]);
  const JobCosts costs = shape.costs();
  FailureWatch watch(kUsualSecondsBetweenFailures);
  Dice dice(1);
  std::vector<double> microseconds;
  size_t taken = 0;
  while (microseconds.size() < 100'000) {
    const double at_risk = dice.between(0, 200);
    const Standing standing{{at_risk, 2 * at_risk, 5 * at_risk}, {}, kNever, dice.between(0, 300)};
    const Deadline began = Clock::now();
    taken += learned.decide(costs, situate(costs, standing, watch.hazard())).action != kGoOn;
    microseconds.push_back(std::chrono::duration<double, std::micro>(Clock::now() - began).count());
    watch.run(0.1);
  }
  std::ranges::sort(microseconds);
  fmt::print(
      "a decision takes {:.2f} us at the median, and {:.2f} at the 99th percentile ({} of {} "
      "checkpoint)\n",
      microseconds[microseconds.size() / 2], microseconds[microseconds.size() * 99 / 100], taken,
      microseconds.size());
}

Result<Trace> read_gaps(const std::string& path, const std::string& unit) {
  std::vector<double> seconds =
      REPRISE_TRY(failures::parse_trace(REPRISE_TRY(read_file(path)), {.time_unit = unit})).seconds;
  std::adjacent_difference(seconds.begin(), seconds.end(), seconds.begin());
  std::erase(seconds, 0);
  if (seconds.empty()) return Error{path + " has no gap between two failures"};
  return Trace{path.substr(path.rfind('/') + 1), seconds};
}

}  // namespace

Status run(std::span<char*> words) {
  size_t count = 200;
  bool verbose = false;
  Network network = shipped_policy();
  std::vector<Trace> traces;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string word = words[at];
    verbose |= word == "--verbose";
    if (word == "--verbose") continue;
    if (++at == words.size()) return Error{word + " needs a value, or a unit"};
    if (word == "--scenarios") {
      count = std::strtoul(words[at], nullptr, 10);
    } else if (word == "--policy") {
      network = REPRISE_TRY(read_policy(words[at]));
    } else {
      traces.push_back(REPRISE_TRY(read_gaps(word, words[at])));
    }
  }
  if (traces.empty()) fmt::print("no real traces were given, and are left out\n");
  const Policy learned{Rule::kLearned, std::make_shared<Network>(network)};
  time_decisions(learned);

  const auto measure_some = [&](size_t some, uint64_t first_seed, const Shift* shift) {
    std::vector<Measured> all = measure_all(some, first_seed, shift, learned, traces);
    for (const Measured& one : verbose ? all : std::vector<Measured>())
      fmt::print("{:.4f} {:.3f} {}\n", one.over_analytic.settled, one.over_young_daly.settled,
                 one.name);
    return all;
  };
  std::vector<Measured> all = measure_some(count, 2000, nullptr);
  print_row("learned over analytic", all, &Measured::over_analytic, kSteadyGoal);
  print_row("learned over young_daly", all, &Measured::over_young_daly, kYoungDalyGoal);
  std::erase_if(all, [](const Measured& one) { return !one.has_tiers; });
  print_row("  with node-local tiers", all, &Measured::over_young_daly, kYoungDalyGoal);
  for (const Shift& shift : kShifts) {
    print_row(fmt::format("learned over analytic, {}", shift.name).c_str(),
              measure_some(count / 4, 3000, &shift), &Measured::over_analytic, kShiftedGoal);
  }
  return {};
}

}  // namespace reprise::bench
