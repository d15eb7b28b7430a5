#include "analysis/footprint/stamped_ranges.h"

#include <array>

namespace reprise {

void StampedRanges::stamp(DeviceRange range, uint32_t number) {
  if (range.end <= range.begin) return;
  const auto first = runs_.begin() + static_cast<ptrdiff_t>(first_ending_after(range.begin));
  auto last = first;
  while (last != runs_.end() && last->range.begin < range.end) ++last;
  if (last - first == 1 && first->range == range) {
    first->number = number;
    return;
  }
  std::array<Run, 3> pieces{};
  size_t count = 0;
  if (first != last && first->range.begin < range.begin) {
    pieces[count++] = {{first->range.begin, range.begin}, first->number};
  }
  pieces[count++] = {range, number};
  if (first != last && range.end < (last - 1)->range.end) {
    pieces[count++] = {{range.end, (last - 1)->range.end}, (last - 1)->number};
  }
  runs_.insert(runs_.erase(first, last), pieces.begin(), pieces.begin() + count);
}

}  // namespace reprise
