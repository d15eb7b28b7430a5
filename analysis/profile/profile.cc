#include "analysis/profile/profile.h"

#include <algorithm>

#include "analysis/profile/statistics.h"
#include "common/base/clock.h"

namespace reprise::profile {
namespace {

constexpr double kMostCredibleShare = 8;

void add_steps(const RankTrace& rank, const Intervals& disturbed, const Intervals& left_out,
               RankTotal& total) {
  std::vector<double> lengths;
  std::vector<Interval> times;
  for (const RankTrace::Step& step : rank.steps) {
    times.push_back(step.time);
    if (step.timed && !disturbed.overlaps(step.time))
      lengths.push_back(static_cast<double>(step.time.end - step.time.begin));
  }
  total.median_step = median(std::move(lengths));
  total.levels[0] = Intervals(std::move(times)).without(left_out).length();
}

// The first window always has the job's start, which would weigh far more there than in the job.
Interval setting_up(const RankTrace& rank) {
  const std::vector<Interval>& windows = rank.recorded.parts();
  if (windows.size() > 1) return {0, windows.front().end};
  return {0, rank.steps.empty() ? 0 : rank.steps.front().time.begin};
}

}  // namespace

Profile analyse(const Trace& trace, const Intervals& disturbed) {
  Profile profile;
  std::map<std::pair<uint64_t, uint64_t>, Gap> gaps;
  for (const RankTrace& rank : trace.ranks) {
    RankTotal& total = profile.ranks.emplace_back();
    Intervals left_out = disturbed.with(Intervals({setting_up(rank)}));
    if (rank.recorded.without(left_out).length() == 0) left_out = disturbed;
    total.recorded = rank.recorded.without(left_out).length();
    add_steps(rank, disturbed, left_out, total);
    add_totals(rank, disturbed, profile);
    add_device_time(rank, left_out, total, gaps);
  }
  for (const auto& [between, gap] : gaps) profile.gaps.push_back(gap);
  std::ranges::stable_sort(profile.gaps, std::greater(), &Gap::time);
  find_straggler(trace, disturbed, profile);
  return profile;
}

std::optional<RooflinePlace> place_of(const KernelTotal& kernel, const Ceilings& ceilings) {
  if (kernel.bytes.time <= 0 || kernel.operations.time <= 0 || kernel.bytes.amount <= 0 ||
      ceilings.bytes_per_second <= 0 || ceilings.operations_per_second <= 0)
    return std::nullopt;
  const double bytes = kernel.bytes.amount / seconds_of(kernel.bytes.time);
  const double operations = kernel.operations.amount / seconds_of(kernel.operations.time);
  const double of_memory = bytes / ceilings.bytes_per_second;
  const double of_arithmetic = operations / ceilings.operations_per_second;
  // No cache is that much faster. It must touch a small part of its footprint, as a lookup does.
  if (of_memory > kMostCredibleShare) return std::nullopt;
  return RooflinePlace{operations / bytes, of_memory >= of_arithmetic,
                       std::max(of_memory, of_arithmetic)};
}

}  // namespace reprise::profile
