#include "tests/soundness/launch_generator.h"

#include <algorithm>

namespace reprise::soundness {
namespace {

constexpr uint64_t kMaxGapBytes = 4 * kKiB;
constexpr uint64_t kMaxAllocationBytes = 64 * kKiB;
constexpr size_t kMaxClusters = 4;
constexpr uint64_t kMappingUnit = 16;

Extent hull_of(const std::vector<Extent>& extents) {
  return extents.empty() ? Extent{} : Extent{extents.front().begin, extents.back().end};
}

std::vector<DeviceRange> clusters_of(const ByteSet& touched) {
  std::vector<DeviceRange> clusters;
  for (const DeviceRange& range : touched) {
    if (clusters.empty() || clusters.back().end + kMaxGapBytes < range.begin) {
      clusters.push_back(range);
    }
    clusters.back().end = std::min(range.end, clusters.back().begin + kMaxAllocationBytes);
  }
  clusters.resize(std::min(clusters.size(), kMaxClusters));
  return clusters;
}

}  // namespace

// From the first pointer to the second, in one buffer.
int64_t LaunchSeries::distance_between(Extent first, Extent second) {
  const int64_t unit = kernel_.alignment;
  const int64_t after = first.end - second.begin + unit - 1;
  const int64_t before = first.begin - second.end;
  const int64_t level = first.begin - second.begin;
  const int64_t distance = dice_.pick<int64_t>(
      {0, 0, level, after, after, after - unit, before, before, before + unit, level + unit,
       level + dice_.between(-4, 4) * unit, dice_.between(before, after)});
  return distance & -unit;
}

void LaunchSeries::allocate_cluster(DeviceRange cluster, Trial& trial) {
  const auto slack = [&]() -> uint64_t {
    return dice_.percent(kernel_.has_loaded_index ? 15 : 40) ? 0 : dice_.between(1, 1024);
  };
  DeviceRange allocation{cluster.begin + (0 - slack()), cluster.end + slack()};
  if (dice_.percent(6) && cluster.size_bytes() > 2 * kernel_.alignment) {
    mark(trial.features, Feature::kOverflow);
    const uint64_t short_bytes = dice_.between(1, kernel_.alignment);
    dice_.percent(70) ? allocation.end = cluster.end + (0 - short_bytes)
                      : allocation.begin = cluster.begin + short_bytes;
  }
  // A loaded index that leaves its allocation must fault, or its launch would seem unsound.
  const uint64_t margin = kernel_.has_loaded_index || dice_.percent(50) ? 0 : 256;
  const DeviceRange mapping{
      DeviceAddress{raw(allocation.begin) / kMappingUnit * kMappingUnit - margin},
      allocation.end + margin};
  if (kernel_.has_loaded_index) allocation = mapping;
  const bool is_noise = dice_.percent(kernel_.has_loaded_index ? 5 : 50);
  trial.memory.map(mapping.begin,
                   random_contents(dice_, mapping.size_bytes(),
                                   is_noise ? Contents::kNoise : Contents::kSmallWords));
  if (!kernel_.has_loaded_index && dice_.percent(4)) {
    mark(trial.features, Feature::kOverflow);
    const DeviceAddress seam = allocation.begin + dice_.below(allocation.size_bytes());
    trial.memory.declare({allocation.begin, seam});
    allocation.begin = seam;
  }
  trial.memory.declare(allocation);
}

void LaunchSeries::allocate(const ByteSet& touched, Trial& trial) {
  for (const DeviceRange& cluster : clusters_of(touched)) {
    allocate_cluster(cluster, trial);
    if (kernel_.has_loaded_index) break;  // It could jump to the next.
  }
}

std::optional<Trial> LaunchSeries::fit(KernelLaunch launch) {
  const auto extents = probe(subject_, kernel_, launch);
  if (!extents) return std::nullopt;
  Trial trial{std::move(launch), memory_with_variables(dice_, subject_), kernel_.features};
  std::vector<size_t> buffer_of(pointers_.size());
  std::vector<std::vector<DeviceRange>> touched(pointers_.size());
  for (size_t i = 0; i < pointers_.size(); ++i) {
    const std::vector<Extent>& own = (*extents)[i];
    buffer_of[i] = i;
    DeviceAddress pointer = zone(kFirstFreeZone + i) + kernel_.alignment * dice_.below(64);
    if (i > 0 && dice_.percent(35)) {
      mark(trial.features, Feature::kAliasing);
      const size_t other = dice_.below(i);
      buffer_of[i] = buffer_of[other];
      pointer = DeviceAddress{argument(trial.launch, pointers_[other]) +
                              distance_between(hull_of((*extents)[other]), hull_of(own))};
    }
    std::vector<DeviceRange>& bytes = touched[buffer_of[i]];
    for (const Extent& extent : own)
      bytes.push_back({pointer + extent.begin, pointer + extent.end});
    if (own.empty() && dice_.percent(80)) bytes.push_back({pointer, pointer + 512});
    if (kernel_.has_loaded_index && hull_of(own).begin >= 0)
      bytes.push_back({pointer, pointer + 1});
    set_argument(trial.launch, pointers_[i], raw(pointer));
  }
  for (std::vector<DeviceRange>& bytes : touched) allocate(set_of(std::move(bytes)), trial);
  return trial;
}

Trial LaunchSeries::vary(Trial trial) {
  mark(trial.features, Feature::kRepeated);
  KernelLaunch& launch = trial.launch;
  const Parameter pointer = dice_.pick(pointers_);
  const uint64_t address = argument(launch, pointer);
  const uint64_t kind = dice_.below(12);
  if (kind < 5) {
    const Parameter changed = dice_.pick(kernel_.parameters);
    if (changed.role == Role::kPointer) return trial;
    const bool is_nudged = changed.role <= Role::kOffset && dice_.percent(50);
    set_argument(launch, changed,
                 is_nudged ? argument(launch, changed) + dice_.pick({-1, 1})
                           : random_scalar(dice_, changed.role, launch.shape));
  } else if (kind < 7) {
    const LaunchShape other = random_shape(dice_, kernel_);
    dice_.percent(50) ? launch.shape.grid = other.grid : launch.shape.block = other.block;
  } else if (kind == 7) {
    set_argument(launch, pointer, address + dice_.between(-2, 2) * kernel_.alignment);
  } else if (kind == 8) {
    mark(trial.features, Feature::kAliasing);
    set_argument(launch, dice_.pick(pointers_), address);
  } else if (kind == 9) {
    mark(trial.features, Feature::kAliasing);
    const ByteSet writable = without(set_of(subject_.variable_ranges()), subject_.constants());
    set_argument(launch, pointer, raw(dice_.pick(writable).begin));
  } else if (kind == 10 && !kernel_.has_loaded_index) {
    if (const auto home = trial.memory.allocations().find(DeviceAddress{address})) {
      mark(trial.features, Feature::kOverflow);
      trial.memory.declare({home->begin, home->begin + (home->size_bytes() + 1) / 2});
    }
  }
  return trial;
}

const Trial* LaunchSeries::next() {
  std::optional<Trial> trial;
  if (earlier_.empty() || dice_.percent(50)) {
    trial = fit(random_launch(dice_, kernel_));
  } else {
    const Trial& model =
        earlier_[dice_.percent(50) ? earlier_.size() - 1 : dice_.below(earlier_.size())];
    trial = dice_.percent(35) ? fit(model.launch) : vary(model);
  }
  return trial ? &earlier_.emplace_back(std::move(*trial)) : nullptr;
}

}  // namespace reprise::soundness
