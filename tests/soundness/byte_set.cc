#include "tests/soundness/byte_set.h"

#include <fmt/core.h>

#include <algorithm>

namespace reprise::soundness {

ByteSet set_of(std::vector<DeviceRange> ranges) {
  std::sort(ranges.begin(), ranges.end(),
            [](const DeviceRange& a, const DeviceRange& b) { return a.begin < b.begin; });
  ByteSet set;
  for (const DeviceRange& range : ranges) {
    if (range.end <= range.begin) continue;
    if (set.empty() || set.back().end < range.begin) set.push_back(range);
    set.back().end = std::max(set.back().end, range.end);
  }
  return set;
}

ByteSet set_of(const std::vector<Box>& boxes) {
  std::vector<DeviceRange> runs;
  for (const Box& box : boxes) {
    for (uint64_t row = 0; row < box.rows; ++row) {
      const DeviceAddress begin = box.begin + row * box.pitch_bytes;
      runs.push_back({begin, begin + box.run_bytes});
    }
  }
  return set_of(std::move(runs));
}

ByteSet without(const ByteSet& set, const ByteSet& removed) {
  ByteSet rest;
  auto hole = removed.begin();
  for (DeviceRange range : set) {
    while (hole != removed.end() && hole->begin < range.end) {
      if (range.begin < hole->begin) rest.push_back({range.begin, hole->begin});
      range.begin = std::max(range.begin, hole->end);
      if (range.end < hole->end) break;
      ++hole;
    }
    if (range.begin < range.end) rest.push_back(range);
  }
  return rest;
}

ByteSet common(const ByteSet& a, const ByteSet& b) { return without(a, without(a, b)); }

std::string describe(const ByteSet& set) {
  uint64_t size_bytes = 0;
  for (const DeviceRange& range : set) size_bytes += range.size_bytes();
  return fmt::format("{} bytes, first [{:#x}, {:#x})", size_bytes, raw(set.front().begin),
                     raw(set.front().end));
}

}  // namespace reprise::soundness
