#include "analysis/profile/intervals.h"

#include <algorithm>

namespace reprise::profile {

Intervals::Intervals(std::vector<Interval> intervals) {
  if (!std::ranges::is_sorted(intervals, {}, &Interval::begin))
    std::ranges::stable_sort(intervals, {}, &Interval::begin);
  for (const Interval next : intervals) {
    if (next.end <= next.begin) continue;
    if (parts_.empty() || next.begin > parts_.back().end) parts_.push_back(next);
    parts_.back().end = std::max(parts_.back().end, next.end);
  }
}

int64_t Intervals::length() const {
  int64_t total = 0;
  for (const Interval part : parts_) total += part.end - part.begin;
  return total;
}

bool Intervals::overlaps(Interval other) const {
  const auto after = std::ranges::upper_bound(parts_, other.begin, {}, &Interval::end);
  return after != parts_.end() && after->begin < other.end;
}

Intervals Intervals::with(const Intervals& other) const {
  std::vector<Interval> all;
  std::ranges::merge(parts_, other.parts_, std::back_inserter(all), {}, &Interval::begin,
                     &Interval::begin);
  return Intervals(std::move(all));
}

Intervals Intervals::without(const Intervals& other) const {
  Intervals rest;
  auto hole = other.parts_.begin();
  for (Interval part : parts_) {
    for (; hole != other.parts_.end() && hole->begin < part.end; ++hole) {
      if (hole->begin > part.begin) rest.parts_.push_back({part.begin, hole->begin});
      part.begin = std::max(part.begin, hole->end);
      if (hole->end > part.end) break;
    }
    if (part.begin < part.end) rest.parts_.push_back(part);
  }
  return rest;
}

}  // namespace reprise::profile
