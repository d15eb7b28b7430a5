#include "analysis/footprint/closed_form.h"

#include <algorithm>
#include <utility>

namespace reprise::expression {
namespace {

using Bounds = ClosedForm::Bounds;
using Line = ClosedForm::Line;
using Pin = ClosedForm::Pin;
using Term = ClosedForm::Term;
using Test = ClosedForm::Test;

// Bounds both the time and the depth of the recursion.
constexpr int kMaxSteps = 384;
// Values of one variable that a cut leaves undecided, and that are then tried one by one.
constexpr int64_t kMaxUndecided = 32;
constexpr int64_t kMaxQuotients = 4;
constexpr int64_t kLimit = ClosedForm::kLimit;

// The divisor is positive. Most quotients are 0, and a test is much quicker than a division.
int64_t floor_divide(int64_t value, int64_t divisor) {
  if (value >= 0) return value < divisor ? 0 : value / divisor;
  return ~value < divisor ? -1 : ~(~value / divisor);
}

// How far the walk has come for the box in hand.
struct Place {
  uint32_t test;
  uint32_t stage : 30;
  uint32_t exact : 1;    // Every point of the box comes here.
  uint32_t checked : 1;  // The checks of the next step have passed, on a larger box.

  [[nodiscard]] Place at(uint32_t next) const { return {next, stage, exact, false}; }
  [[nodiscard]] Place again() const { return {test, stage, exact, true}; }
};

class Walk {
 public:
  Walk(const ClosedForm& form, Scalars& scalars, Patches& patches)
      : form_(form), scalars_(scalars), patches_(patches) {}

  bool run() {
    open(form_.variables);
    return follow({form_.guard, form_.first_stage - 1, true, false});
  }

 private:
  void open(std::span<const ClosedForm::Variable> variables) {
    for (const auto& [index, first, last] : variables) {
      const auto [high, undefined] = scalars_[last];
      const bool known = !undefined && static_cast<uint64_t>(high) < kMaxExtent;
      box_[index] = {scalars_[first].bits, high};
      unbounded_ = (unbounded_ & ~(uint64_t{1} << index)) | uint64_t{!known} << index;
    }
  }

  [[nodiscard]] bool is_point(uint32_t variable) const {
    return box_[variable].low == box_[variable].high;
  }
  [[nodiscard]] bool is_loose(Line line) const {
    return (form_.sums[line.sum].variables & form_.loose) != 0;
  }

  // The values of a sum over the box. False if they are unknown or beyond twice the limit.
  [[gnu::always_inline]] bool spread(uint32_t index, Bounds& values) const {
    const ClosedForm::Sum& sum = form_.sums[index];
    if ((sum.variables & unbounded_) != 0) return false;
    Interval wide;
    for (const auto [variable, slope_id] : sum.terms) {
      const auto [slope, undefined] = scalars_[slope_id];
      const auto [low, high] = box_[variable];
      if (undefined && (low | high) != 0) return false;
      wide.low += Wide{slope} * (slope < 0 ? high : low);
      wide.high += Wide{slope} * (slope < 0 ? low : high);
    }
    values = {static_cast<int64_t>(wide.low), static_cast<int64_t>(wide.high)};
    return wide.low >= -2 * kLimit && wide.high <= 2 * kLimit;
  }

  [[gnu::always_inline]] bool moved_within(Bounds& values, Scalars::Id by, Bounds bounds) const {
    const auto [base, undefined] = scalars_[by];
    if (undefined || base < bounds.low - values.low || base > bounds.high - values.high)
      return false;
    values = {values.low + base, values.high + base};
    return true;
  }

  [[gnu::always_inline]] bool range(Line line, Bounds& values) const {
    return spread(line.sum, values) && moved_within(values, line.base, {-2 * kLimit, 2 * kLimit});
  }

  [[nodiscard]] bool pass(std::span<const ClosedForm::Check> checks) const {
    uint32_t sum = UINT32_MAX;
    Bounds terms{};
    for (const auto& [line, bounds] : checks) {
      if (line.sum != sum && !spread(line.sum, terms)) return false;
      sum = line.sum;
      if (Bounds values = terms; !moved_within(values, line.base, bounds)) return false;
    }
    return true;
  }

  bool follow(Place place);
  bool decide(const Test& test, Place place);
  bool cut(Line line, Bounds values, Bounds bounds, Place inside, Place outside, Place undecided);
  [[nodiscard]] std::optional<int64_t> ratio(Term inner, Term outer, Place place) const;
  bool fuse(uint32_t inner, uint32_t outer, int64_t ratio, Place place);
  bool pin(Place place);
  bool settle(const Pin& pin, Scalars::Value value, Place place);
  bool factor(const Pin& pin, Place place);
  [[nodiscard]] bool is_above(Line line, Line other) const;
  bool add_patches(bool exact);

  const ClosedForm& form_;
  Scalars& scalars_;
  Patches& patches_;
  std::array<Bounds, ClosedForm::kMaxVariables> box_;  // Set as the variables are opened.
  uint64_t unbounded_ = 0;                             // The variables whose values are not known.
  int steps_left_ = kMaxSteps;
};

bool Walk::follow(Place place) {
  while (place.test > ClosedForm::kHolds) {
    const Test& test = form_.tests[place.test];
    if (place.stage < test.stage) return pin(place);
    if (test.kind == Test::Kind::kWithin) return decide(test, place);
    if (test.kind == Test::Kind::kData) {
      place.exact = false;
      // One way that leads to the accesses for the whole box makes the other idle.
      if (test.yes == ClosedForm::kHolds || test.no == ClosedForm::kHolds) {
        return follow(place.at(ClosedForm::kHolds));
      }
      return --steps_left_ >= 0 && follow(place.at(test.yes)) && follow(place.at(test.no));
    }
    const auto [outcome, undefined] = scalars_[test.line.base];
    if (undefined) return false;
    place = place.at(outcome != 0 ? test.yes : test.no);
  }
  if (place.test == ClosedForm::kFails) return true;
  return place.stage < form_.stage ? pin(place) : add_patches(place.exact);
}

bool Walk::decide(const Test& test, Place place) {
  Bounds values;
  if (--steps_left_ < 0 || !(place.checked || pass(test.checks)) || !range(test.line, values)) {
    return false;
  }
  place.exact &= !is_loose(test.line);
  const Bounds bounds = test.bounds;
  if (values.high < bounds.low || values.low > bounds.high) return follow(place.at(test.no));
  if (values.low >= bounds.low && values.high <= bounds.high) return follow(place.at(test.yes));
  return cut(test.line, values, bounds, place.at(test.yes), place.at(test.no), place.again());
}

// Goes through the steepest variable in the order that raises the line: first come the values that
// leave it below the bounds, then those within, then those above, with undecided ones between.
bool Walk::cut(Line line, Bounds values, Bounds bounds, Place inside, Place outside,
               Place undecided) {
  const Term* steepest = nullptr;
  int64_t slope = 0;
  const std::vector<Term>& terms = form_.sums[line.sum].terms;
  for (const Term& term : terms) {
    const int64_t other = scalars_[term.slope].bits;
    if (is_point(term.variable) || std::abs(other) <= std::abs(slope)) continue;
    steepest = &term;
    slope = other;
  }
  REPRISE_CHECK(steepest != nullptr);
  for (const Term& term : terms) {
    if (&term == steepest || is_point(term.variable)) continue;
    if (const auto times = ratio(term, *steepest, undecided)) {
      return fuse(term.variable, steepest->variable, *times, undecided);
    }
  }
  Bounds* const variable = &box_[steepest->variable];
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
  const auto take = [&](int64_t end, Place place) {
    if (end <= done) return true;
    *variable = slope > 0 ? Bounds{whole.low + done, whole.low + end - 1}
                          : Bounds{whole.high - end + 1, whole.high - done};
    done = end;
    return place.test == ClosedForm::kFails || follow(place);
  };
  const auto take_singly = [&](int64_t end) {
    bool going = end - done <= kMaxUndecided;
    while (going && done < end) going = take(done + 1, undecided);
    return going;
  };
  const bool finished = take(up_to(first_high, bounds.low - 1), outside) &&
                        take_singly(up_to(values.low, bounds.low - 1)) &&
                        take(up_to(first_high, bounds.high), inside) &&
                        take_singly(up_to(values.low, bounds.high)) && take(count, outside);
  *variable = whole;
  return finished;
}

// Some k such that inner + k * outer has no gaps, and is all that the rest of the walk needs of
// them.
std::optional<int64_t> Walk::ratio(Term inner, Term outer, Place place) const {
  const int64_t unit = scalars_[inner.slope].bits;
  const int64_t step = scalars_[outer.slope].bits;
  if (unit == 0 || step == INT64_MIN) return std::nullopt;
  const int64_t times = unit == 1 ? step : step / unit;
  const auto [low, high] = box_[outer.variable];
  const Bounds& run = box_[inner.variable];
  if (times * unit != step || (low != high && std::abs(times) > run.high - run.low + 1))
    return std::nullopt;
  const Wide furthest = Wide{std::abs(times)} * std::max(-low, high) + std::max(-run.low, run.high);
  if (furthest > kMaxExtent) return std::nullopt;
  const size_t next_pin = place.stage + 1 - form_.first_stage;
  const ClosedForm::SumSet needed =
      form_.tests[place.test].uses | (next_pin < form_.pins.size() ? form_.pins[next_pin].uses : 0);
  const uint64_t pair = uint64_t{1} << inner.variable | uint64_t{1} << outer.variable;
  const auto agrees = [&](const ClosedForm::Sum& sum) {
    if ((sum.variables & pair) == 0) return true;
    uint64_t excess = 0;
    for (const auto [variable, slope] : sum.terms) {
      if ((pair >> variable & 1) == 0) continue;
      if (scalars_.stage_of(slope) > place.stage || scalars_[slope].undefined) return false;
      excess +=
          static_cast<uint64_t>(scalars_[slope].bits) * (variable == inner.variable ? times : -1);
    }
    return excess == 0;
  };
  for (size_t index = 0; index < form_.sums.size(); ++index) {
    if ((index >= 64 || (needed >> index & 1) != 0) && !agrees(form_.sums[index]))
      return std::nullopt;
  }
  // A check that would mean something else afterwards must pass now.
  for (const ClosedForm::Check& check : form_.checks) {
    if (agrees(form_.sums[check.line.sum])) continue;
    if (place.stage < form_.stage || !pass({&check, 1})) return std::nullopt;
  }
  return times;
}

bool Walk::fuse(uint32_t inner, uint32_t outer, int64_t ratio, Place place) {
  const Bounds run = box_[inner];
  const Bounds rows = std::exchange(box_[outer], {0, 0});
  box_[inner] = {run.low + std::min(ratio * rows.low, ratio * rows.high),
                 run.high + std::max(ratio * rows.low, ratio * rows.high)};
  const bool finished = follow(place);
  box_[inner] = run;
  box_[outer] = rows;
  return finished;
}

// A pin that fails is no reason to give up, since this box may have no use for it.
bool Walk::pin(Place place) {
  constexpr Scalars::Value kUndefined{0, true};
  if (--steps_left_ < 0) return false;
  const Pin& pin = form_.pins[place.stage + 1 - form_.first_stage];
  const auto [divisor, undefined] = scalars_[pin.divisor];
  const bool valid = !undefined && divisor > 0 && divisor <= ClosedForm::kMaxDivisor &&
                     (place.checked || pass(pin.checks));
  if (pin.kind == Pin::Kind::kFactor) return valid && factor(pin, place);
  if (pin.kind == Pin::Kind::kDisjoint) {
    const bool apart = valid && (is_above(pin.line, pin.other) || is_above(pin.other, pin.line));
    return settle(pin, {0, !apart}, place);
  }
  Bounds values;
  if (!valid || !range(pin.line, values)) return settle(pin, kUndefined, place);
  place.exact &= !is_loose(pin.line);
  const int64_t lowest = floor_divide(values.low, divisor);
  const int64_t last = lowest * divisor + (divisor - 1);
  if (values.high <= last) return settle(pin, {lowest}, place);
  if (values.high - last > Wide{kMaxQuotients - 1} * divisor) return settle(pin, kUndefined, place);
  return cut(pin.line, values, {values.low, last}, place.again(), place.again(), place.again());
}

bool Walk::settle(const Pin& pin, Scalars::Value value, Place place) {
  ++place.stage;
  scalars_.enter(place.stage, value);
  open(pin.opens);
  return follow(place.at(place.test));
}

// Whole periods make one part of the box, and a ragged start and a ragged end one each.
bool Walk::factor(const Pin& pin, Place place) {
  const ClosedForm::Sum& dividend = form_.sums[pin.other.sum];
  if ((dividend.variables & unbounded_) != 0) return false;
  place.exact &= !is_loose(pin.other);
  for (const Term& term : dividend.terms) {
    if (term.variable == pin.variable || box_[term.variable] == Bounds{0, 0}) continue;
    const auto times =
        ratio(*std::ranges::find(dividend.terms, pin.variable, &Term::variable), term, place);
    return times && fuse(pin.variable, term.variable, *times, place.again());
  }
  const Bounds whole = box_[pin.variable];
  Bounds values = whole;
  if (!moved_within(values, pin.line.base, {0, kMaxExtent})) return false;
  const int64_t period = scalars_[pin.divisor].bits;
  const int64_t origin = whole.low - values.low;
  box_[pin.variable] = {origin, origin};
  bool going = true;
  while (going && values.low <= values.high) {
    const int64_t quotient = floor_divide(values.low, period);
    const int64_t first = values.low - quotient * period;
    const int64_t left = values.high - values.low + 1;
    const int64_t periods = first == 0 ? std::max<int64_t>(floor_divide(left, period), 1) : 1;
    const int64_t length = std::min(period - first, left);
    box_[pin.quotient] = {quotient, quotient + periods - 1};
    box_[pin.quotient + 1] = {first, first + length - 1};
    values.low += periods * length;
    going = settle(pin, {}, place);
  }
  box_[pin.variable] = whole;
  box_[pin.quotient] = box_[pin.quotient + 1] = {0, 0};
  return going;
}

// Whether the lowest bit that the line can have is above all that the other can.
bool Walk::is_above(Line line, Line other) const {
  Bounds values;
  Bounds others;
  if (!range(line, values) || !range(other, others) || others.low < 0) return false;
  auto bits = static_cast<uint64_t>(values.low);
  for (const auto [variable, slope] : form_.sums[line.sum].terms) {
    if (!is_point(variable)) bits |= scalars_[slope].bits;
  }
  return static_cast<uint64_t>(others.high) <= (bits & -bits) - 1;
}

bool Walk::add_patches(bool exact) {
  if (!pass(form_.checks)) return false;
  using Quality = Patches::Quality;
  const Quality inexact = form_.doubts_tests ? Quality::kImprovable : Quality::kPossible;
  const ClosedForm::Target* previous = nullptr;
  Bounds terms{};
  Lattice bytes;
  for (const ClosedForm::Target& target : form_.targets) {
    const Line offset = target.offset;
    if (target.anywhere) {
      patches_.add_hull(target.access, Interval::of({64, 1}), inexact);
      continue;
    }
    if (previous == nullptr || previous->offset.sum != offset.sum ||
        previous->size_bytes != target.size_bytes) {
      if (!spread(offset.sum, terms)) return false;
      bytes.reset(terms.low, target.size_bytes);
      for (const auto [variable, slope] : form_.sums[offset.sum].terms) {
        const int64_t count = box_[variable].high - box_[variable].low + 1;
        if (count == 1) continue;
        if (bytes.stride_count == Lattice::kMaxStrides) return false;
        bytes.repeat(std::abs(scalars_[slope].bits), count);
      }
      if (bytes.stride_count != 0) bytes.simplify();
    }
    previous = &target;
    if (Bounds values = terms; !moved_within(values, offset.base, {-kLimit, kLimit})) return false;
    patches_.add(target.access, bytes, scalars_[offset.base].bits,
                 exact && !is_loose(offset) ? Quality::kCertain : inexact);
  }
  return true;
}

}  // namespace

void ClosedForm::mark_scalars(std::vector<bool>& used) const {
  const auto mark_checks = [&](const std::vector<Check>& some) {
    for (const Check& check : some) used[check.line.base] = true;
  };
  const auto mark_variables = [&](const std::vector<Variable>& some) {
    for (const Variable& variable : some) used[variable.first] = used[variable.last] = true;
  };
  mark_checks(checks);
  mark_variables(variables);
  for (const Sum& sum : sums) {
    for (const Term& term : sum.terms) used[term.slope] = true;
  }
  for (const Pin& pin : pins) {
    used[pin.line.base] = used[pin.other.base] = used[pin.divisor] = true;
    mark_checks(pin.checks);
    mark_variables(pin.opens);
  }
  for (const Test& test : tests) {
    used[test.line.base] = true;
    mark_checks(test.checks);
  }
  for (const Target& target : targets) used[target.offset.base] = true;
}

bool walk(const ClosedForm& form, Scalars& scalars, Patches& patches) {
  return Walk(form, scalars, patches).run();
}

}  // namespace reprise::expression
