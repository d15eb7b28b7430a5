#include "analysis/footprint/closed_form.h"

#include <algorithm>

namespace reprise::expression {
namespace {

// Bounds both the time and the depth of the recursion.
constexpr int kMaxSteps = 256;
// Values of one variable that a guard leaves undecided, and that are then tried one by one.
constexpr int64_t kMaxUndecided = 4;

}  // namespace

void ClosedForms::start_launch() {
  unbounded_ = 0;
  for (size_t index = 0; index < variables_.size(); ++index) {
    const int64_t first = scalars_[variables_[index].first].bits;
    const Scalars::Value last = scalars_[variables_[index].last];
    box_[index] = {first, last.bits};
    if (last.undefined || static_cast<uint64_t>(last.bits) >= kMaxExtent) {
      unbounded_ |= uint64_t{1} << index;
    }
  }
}

// The values of the line's terms over the box.
[[gnu::always_inline]] inline std::optional<Interval> ClosedForms::spread(const Line& line) const {
  if ((line.variables & unbounded_) != 0) return std::nullopt;
  Interval values;
  for (const Term& term : terms_of(line)) {
    const auto [slope, undefined] = scalars_[term.slope];
    if (undefined) return std::nullopt;
    const Bounds& bounds = box_[term.variable];
    values.low += Wide{slope} * (slope < 0 ? bounds.high : bounds.low);
    values.high += Wide{slope} * (slope < 0 ? bounds.low : bounds.high);
  }
  return values;
}

bool ClosedForms::pass(std::span<const Check> checks) const {
  const Line* previous = nullptr;
  Interval values;
  for (const auto& [line, bounds] : checks) {
    if (previous == nullptr || previous->first_term != line.first_term) {
      const std::optional<Interval> found = spread(line);
      if (!found) return false;
      values = *found;
    }
    previous = &line;
    const auto [base, undefined] = scalars_[line.base];
    if (undefined || values.low + base < bounds.low || values.high + base > bounds.high)
      return false;
  }
  return true;
}

bool ClosedForms::follow(uint32_t next, bool exact) {
  while (next > kHolds) {
    const Test& test = tests_[next];
    if (test.kind == Test::Kind::kWithin) {
      return pass(test.checks) && decide(test, exact && (test.line.variables & loose_) == 0);
    }
    if (test.kind == Test::Kind::kData) {
      if (--steps_left_ < 0) return false;
      // One way that leads to the accesses for the whole box makes the other idle.
      if (test.yes == kHolds || test.no == kHolds) return add_patches(false);
      return follow(test.yes, false) && follow(test.no, false);
    }
    const auto [outcome, undefined] = scalars_[test.line.base];
    if (undefined) return false;
    next = outcome != 0 ? test.yes : test.no;
  }
  return next == kFails || add_patches(exact);
}

bool ClosedForms::decide(const Test& test, bool exact) {
  const std::optional<Interval> terms = spread(test.line);
  const auto [base, undefined] = scalars_[test.line.base];
  if (--steps_left_ < 0 || !terms || undefined) return false;
  if (terms->low + base < -2 * kLimit || terms->high + base > 2 * kLimit) return false;
  const Bounds values{static_cast<int64_t>(terms->low + base),
                      static_cast<int64_t>(terms->high + base)};
  if (values.high < test.bounds.low || values.low > test.bounds.high) return follow(test.no, exact);
  if (values.low >= test.bounds.low && values.high <= test.bounds.high) {
    return follow(test.yes, exact);
  }
  return cut(test, values, exact);
}

// Goes through the steepest variable in the order that raises the line: first come the values that
// leave it below the test's bounds, then those within, then those above, with undecided ones
// between.
bool ClosedForms::cut(const Test& test, Bounds values, bool exact) {
  Bounds* variable = nullptr;
  int64_t slope = 0;
  for (const Term& term : terms_of(test.line)) {
    const int64_t other = scalars_[term.slope].bits;
    if (box_[term.variable].low == box_[term.variable].high) continue;
    if (std::abs(other) <= std::abs(slope)) continue;
    variable = &box_[term.variable];
    slope = other;
  }
  REPRISE_CHECK(variable != nullptr);
  const Bounds whole = *variable;
  const int64_t count = whole.high - whole.low + 1;
  const int64_t step = std::abs(slope);
  const int64_t first_high = values.high - step * (count - 1);
  // How many values of the variable leave `from`, raised by a step for each, at most `bound`.
  const auto up_to = [&](int64_t from, int64_t bound) {
    return bound < from ? 0
                        : std::min((step == 1 ? bound - from : (bound - from) / step) + 1, count);
  };
  int64_t done = 0;
  const auto narrow = [&](int64_t end) {
    *variable = slope > 0 ? Bounds{whole.low + done, whole.low + end - 1}
                          : Bounds{whole.high - end + 1, whole.high - done};
    done = end;
    return true;
  };
  const auto decided = [&](int64_t end, uint32_t next) {
    return end <= done || (narrow(end) && follow(next, exact));
  };
  const auto undecided = [&](int64_t end) {
    bool going = end - done <= kMaxUndecided;
    while (going && done < end) going = narrow(done + 1) && decide(test, exact);
    return going;
  };
  const bool finished = decided(up_to(first_high, test.bounds.low - 1), test.no) &&
                        undecided(up_to(values.low, test.bounds.low - 1)) &&
                        decided(up_to(first_high, test.bounds.high), test.yes) &&
                        undecided(up_to(values.low, test.bounds.high)) && decided(count, test.no);
  *variable = whole;
  return finished;
}

bool ClosedForms::add_patches(bool exact) {
  if (!pass(group_->checks)) return false;
  const Target* previous = nullptr;
  Interval values;
  Lattice bytes;
  for (const Target& target : group_->targets) {
    const Line& offset = target.offset;
    if (target.anywhere) {
      patches_->add_hull(target.access, Interval::of({64, 1}), Patches::Quality::kPossible);
      continue;
    }
    if (previous == nullptr || previous->offset.first_term != offset.first_term ||
        previous->size_bytes != target.size_bytes) {
      const std::optional<Interval> found = spread(offset);
      if (!found || !Interval{-kLimit, kLimit}.holds(values = *found)) return false;
      bytes.reset(static_cast<int64_t>(values.low), target.size_bytes);
      for (const Term& term : terms_of(offset)) {
        const int64_t count = box_[term.variable].high - box_[term.variable].low + 1;
        if (count > 1) bytes.repeat(std::abs(scalars_[term.slope].bits), count);
      }
      if (bytes.stride_count != 0) bytes.simplify();
    }
    previous = &target;
    const auto [base, undefined] = scalars_[offset.base];
    if (undefined || values.low + base < -kLimit || values.high + base > kLimit) return false;
    const bool certain = exact && (offset.variables & loose_) == 0;
    patches_->add(target.access, bytes, base,
                  certain ? Patches::Quality::kCertain : Patches::Quality::kPossible);
  }
  return true;
}

bool ClosedForms::survey(Id id, Patches& patches) {
  group_ = &groups_[id];
  patches_ = &patches;
  steps_left_ = kMaxSteps;
  return follow(group_->guard, true);
}

}  // namespace reprise::expression
