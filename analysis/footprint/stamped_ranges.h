// Device bytes, each with the number that it was given last. Clearing keeps its memory.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base/types.h"

namespace reprise {

class StampedRanges {
 public:
  void stamp(DeviceRange range, uint32_t number);
  void clear() { runs_.clear(); }

  // Calls `visit(DeviceRange, uint32_t)` for each stamped part of `range`, in order.
  template <typename Visit>
  void for_each_inside(DeviceRange range, Visit&& visit) const {
    if (range.end <= range.begin) return;
    for (size_t at = first_ending_after(range.begin);
         at < runs_.size() && runs_[at].range.begin < range.end; ++at) {
      const auto& [run, number] = runs_[at];
      visit(DeviceRange{std::max(run.begin, range.begin), std::min(run.end, range.end)}, number);
    }
  }

 private:
  struct Run {
    DeviceRange range;
    uint32_t number;
  };

  [[nodiscard]] size_t first_ending_after(DeviceAddress address) const {
    const auto before = [&](const Run& run) { return run.range.end <= address; };
    return std::partition_point(runs_.begin(), runs_.end(), before) - runs_.begin();
  }

  std::vector<Run> runs_;  // Sorted and disjoint.
};

}  // namespace reprise
