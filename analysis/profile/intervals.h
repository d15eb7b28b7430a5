// Sets of times.
#pragma once

#include <cstdint>
#include <vector>

namespace reprise::profile {

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};

class Intervals {
 public:
  Intervals() = default;
  // In any order, and overlapping or not.
  explicit Intervals(std::vector<Interval> intervals);

  // Disjoint, and in order.
  [[nodiscard]] const std::vector<Interval>& parts() const { return parts_; }
  [[nodiscard]] int64_t length() const;
  [[nodiscard]] bool overlaps(Interval other) const;
  [[nodiscard]] Intervals with(const Intervals& other) const;
  [[nodiscard]] Intervals without(const Intervals& other) const;
  [[nodiscard]] Intervals within(const Intervals& other) const { return without(without(other)); }

 private:
  std::vector<Interval> parts_;
};

}  // namespace reprise::profile
