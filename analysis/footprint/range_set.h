// A set of device bytes, kept as sorted ranges that do not touch. Clearing keeps its memory.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base/types.h"

namespace reprise {

class RangeSet {
 public:
  void insert(DeviceRange range);
  void erase(DeviceRange range);
  [[nodiscard]] const std::vector<DeviceRange>& ranges() const { return ranges_; }
  [[nodiscard]] bool contains(DeviceRange range) const {
    const auto next = first_ending_after(range.begin);
    return next != ranges_.end() && next->begin <= range.begin && range.end <= next->end;
  }
  void clear() { ranges_.clear(); }
  [[nodiscard]] bool overlaps(DeviceRange range) const {
    const auto next = first_ending_after(range.begin);
    return next != ranges_.end() && next->begin < range.end;
  }

  // Calls `visit(DeviceRange)` for each part of `range` that is in the set, in order.
  template <typename Visit>
  void for_each_inside(DeviceRange range, Visit&& visit) const {
    for (auto it = first_ending_after(range.begin); it != ranges_.end() && it->begin < range.end;
         ++it) {
      visit(DeviceRange{std::max(it->begin, range.begin), std::min(it->end, range.end)});
    }
  }

  // The same for each part that is not in the set.
  template <typename Visit>
  void for_each_outside(DeviceRange range, Visit&& visit) const {
    DeviceAddress next = range.begin;
    for_each_inside(range, [&](DeviceRange inside) {
      if (next < inside.begin) visit(DeviceRange{next, inside.begin});
      next = inside.end;
    });
    if (next < range.end) visit(DeviceRange{next, range.end});
  }

 private:
  [[nodiscard]] std::vector<DeviceRange>::const_iterator first_ending_after(
      DeviceAddress address) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [&](const DeviceRange& range) { return range.end <= address; });
  }

  std::vector<DeviceRange> ranges_;
};

}  // namespace reprise
