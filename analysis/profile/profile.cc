#include "analysis/profile/profile.h"

#include <algorithm>

#include "analysis/profile/statistics.h"
#include "common/base/clock.h"

namespace reprise::profile {
namespace {

void add_steps(const RankTrace& rank, const Intervals& disturbed, RankTotal& total) {
  std::vector<double> lengths;
  std::vector<Interval> times;
  for (const RankTrace::Step& step : rank.steps) {
    times.push_back(step.time);
    if (step.timed && !disturbed.overlaps(step.time))
      lengths.push_back(static_cast<double>(step.time.end - step.time.begin));
  }
  total.median_step = median(std::move(lengths));
  total.levels[0] = Intervals(std::move(times)).without(disturbed).length();
}

}  // namespace

Profile analyse(const Trace& trace, const Intervals& disturbed) {
  Profile profile;
  std::map<std::pair<uint64_t, uint64_t>, Gap> gaps;
  for (const RankTrace& rank : trace.ranks) {
    RankTotal& total = profile.ranks.emplace_back();
    total.recorded = rank.recorded.without(disturbed).length();
    add_steps(rank, disturbed, total);
    add_totals(rank, disturbed, profile);
    add_device_time(rank, disturbed, total, gaps);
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
  return RooflinePlace{operations / bytes, of_memory >= of_arithmetic,
                       std::max(of_memory, of_arithmetic)};
}

}  // namespace reprise::profile
