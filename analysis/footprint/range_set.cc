#include "analysis/footprint/range_set.h"

namespace reprise {

void RangeSet::insert(DeviceRange range) {
  if (range.end <= range.begin) return;
  const auto first = std::partition_point(
      ranges_.begin(), ranges_.end(), [&](const DeviceRange& it) { return it.end < range.begin; });
  auto last = first;
  while (last != ranges_.end() && last->begin <= range.end) ++last;
  if (first == last) {
    ranges_.insert(first, range);
    return;
  }
  *first = {std::min(first->begin, range.begin), std::max((last - 1)->end, range.end)};
  ranges_.erase(first + 1, last);
}

void RangeSet::erase(DeviceRange range) {
  if (range.end <= range.begin || !overlaps(range)) return;
  const auto first = first_ending_after(range.begin);
  auto last = first;
  while (last != ranges_.end() && last->begin < range.end) ++last;
  const DeviceRange before{first->begin, range.begin};
  const DeviceRange after{range.end, (last - 1)->end};
  ranges_.erase(first, last);
  insert(before);
  insert(after);
}

}  // namespace reprise
