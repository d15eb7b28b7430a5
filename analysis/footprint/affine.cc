#include "analysis/footprint/affine.h"

#include <algorithm>
#include <utility>

namespace reprise::expression {
namespace {

using Id = Scalars::Id;
using Pin = ClosedForm::Pin;
using Term = ClosedForm::Term;

constexpr size_t kMaxFits = 32;
constexpr size_t kMaxPins = 48;
// No launch has many quotients by a divisor this large.
constexpr int64_t kLargeDivisor = int64_t{1} << 30;
// A sum is divided term by term only by so small a constant, since each remainder is tried.
constexpr int64_t kSmallDivisor = 4;
// A smaller slope times a variable cannot wrap.
constexpr int64_t kMaxSlope = int64_t{1} << 14;
constexpr Type kSigned{64, 1};

Id slope_of(const Affine& value, uint32_t variable) {
  const auto found = std::ranges::find(value.terms, variable, &Term::variable);
  return found == value.terms.end() ? Scalars::kZero : found->slope;
}

ClosedForm::SumSet set_of(ClosedForm::Line line) {
  return line.sum < 64 ? uint64_t{1} << line.sum : 0;
}

ClosedForm::SumSet set_of(const std::vector<ClosedForm::Check>& checks) {
  ClosedForm::SumSet set = 0;
  for (const ClosedForm::Check& check : checks) set |= set_of(check.line);
  return set;
}

void add_fits(std::vector<Affine::Fit>& fits, const std::vector<Affine::Fit>& more) {
  for (const Affine::Fit& fit : more) {
    if (std::ranges::count(fits, fit) == 0) fits.push_back(fit);
  }
}

}  // namespace

AffineAlgebra::AffineAlgebra(Scalars& scalars, ClosedForm& form) : scalars_(scalars), form_(form) {
  form.first_stage = scalars.stage_count();
}

Affine AffineAlgebra::fail() {
  failed_ = true;
  return {};
}

void AffineAlgebra::finish() {
  for (ClosedForm::Sum& sum : form_.sums) {
    sum.terms = in_factors({.terms = sum.terms}, true).terms;
    for (const Term& term : sum.terms) sum.variables |= uint64_t{1} << term.variable;
  }
  ClosedForm::SumSet later = 0;
  for (auto pin = form_.pins.rbegin(); pin != form_.pins.rend(); ++pin) {
    pin->uses = later |= set_of(pin->line) | set_of(pin->checks) |
                         (pin->kind == Pin::Kind::kQuotient ? 0 : set_of(pin->other));
  }
  std::vector<ClosedForm::Test>& tests = form_.tests;
  for (const ClosedForm::Target& target : form_.targets)
    tests[ClosedForm::kHolds].uses |= set_of(target.offset);
  // A test comes after those that it leads to.
  for (ClosedForm::Test& test : std::span(tests).subspan(ClosedForm::kHolds + 1)) {
    test.uses = tests[test.yes].uses | tests[test.no].uses;
    if (test.kind == ClosedForm::Test::Kind::kWithin)
      test.uses |= set_of(test.line) | set_of(test.checks);
  }
}

Affine AffineAlgebra::variable(Id first, Id last, Values values) {
  const auto index = static_cast<uint32_t>(stages_.size());
  if (index == ClosedForm::kMaxVariables) return fail();
  const Scalars::Stage stage = std::max(scalars_.stage_of(first), scalars_.stage_of(last));
  stages_.push_back(stage);
  (stage == 0 ? form_.variables : form_.pins[stage - form_.first_stage].opens)
      .push_back({index, first, last});
  form_.loose |= uint64_t{values != Values::kAll} << index;
  data_variables_ |= uint64_t{values == Values::kData} << index;
  return {.terms = {{index, Scalars::kOne}}};
}

bool AffineAlgebra::has_data(const Affine& value) const {
  return std::ranges::any_of(
      value.terms, [&](const Term& term) { return (data_variables_ >> term.variable & 1) != 0; });
}

Affine AffineAlgebra::sum(Affine left, const Affine& right) {
  left.base = scalars_.add(left.base, right.base);
  for (const Term& term : right.terms) {
    const auto at = std::ranges::lower_bound(left.terms, term.variable, {}, &Term::variable);
    if (at == left.terms.end() || at->variable != term.variable) {
      left.terms.insert(at, term);
    } else if ((data_variables_ >> term.variable & 1) != 0) {
      return fail();  // One node may stand for data of several iterations, which do not cancel.
    } else {
      at->slope = scalars_.add(at->slope, term.slope);
    }
  }
  std::erase_if(left.terms, [](const Term& term) { return term.slope == Scalars::kZero; });
  add_fits(left.fits, right.fits);
  return left.fits.size() > kMaxFits ? fail() : left;
}

Affine AffineAlgebra::difference(const Affine& left, const Affine& right) {
  return sum(left, scaled(right, scalars_.constant(-1)));
}

Affine AffineAlgebra::scaled(Affine value, Id factor) {
  value.base = scalars_.multiply(value.base, factor);
  for (Term& term : value.terms) term.slope = scalars_.multiply(term.slope, factor);
  return value;
}

Affine AffineAlgebra::chosen(Id condition, const Affine& yes, const Affine& no) {
  const auto choose = [&](Id one, Id other) {
    return one == other ? one
                        : scalars_.make({.op = Op::kSelect, .operands = {condition, one, other}});
  };
  Affine either{choose(yes.base, no.base), {}, yes.fits};
  add_fits(either.fits, no.fits);
  for (uint32_t variable = 0; variable < stages_.size(); ++variable) {
    const Id slope = choose(slope_of(yes, variable), slope_of(no, variable));
    if (slope != Scalars::kZero) either.terms.push_back({variable, slope});
  }
  return either.fits.size() > kMaxFits ? fail() : either;
}

Affine AffineAlgebra::within(Affine value, Interval interval) {
  const ClosedForm::Bounds bounds{
      static_cast<int64_t>(std::max<Wide>(interval.low, -ClosedForm::kLimit)),
      static_cast<int64_t>(std::min<Wide>(interval.high, ClosedForm::kLimit))};
  add_fits(value.fits, {{value.terms, value.base, bounds}});
  return value;
}

Affine AffineAlgebra::extended(Affine value, Type type) {
  if (value.terms.empty() && type.bits <= 32) {
    value.base = scalars_.make({.op = Op::kExtend, .type = type, .operands = {value.base}});
    return value;
  }
  // Compilers test both ends of a range at once by letting a difference wrap.
  if (type.is_signed == 0 && type.bits <= 32 && !has_data(value) &&
      scalars_.constant_of(value.base).value_or(-1) < 0) {
    const Id period = scalars_.constant(int64_t{1} << type.bits);
    const Id excess = scalars_.multiply(pin_quotient(value, period), period);
    return difference({value.base, value.terms}, {excess});
  }
  return within(std::move(value), Interval::of(type));
}

Id AffineAlgebra::add_pin(Pin pin, std::vector<Affine::Fit> fits) {
  if (form_.pins.size() == kMaxPins) return fail().base;
  pin.checks = checks(std::move(fits));
  form_.pins.push_back(std::move(pin));
  return scalars_.add_stage();
}

Affine AffineAlgebra::disjoint_sum(const Affine& left, const Affine& right) {
  Affine both = sum(left, right);
  const Pin pin{Pin::Kind::kDisjoint, line(left.terms, left.base), line(right.terms, right.base)};
  both.base = scalars_.add(both.base, add_pin(pin, std::exchange(both.fits, {})));
  return both;
}

Id AffineAlgebra::pin_quotient(const Affine& value, Id divisor) {
  if (has_data(value)) return fail().base;
  const auto [entry, is_new] =
      quotients_.try_emplace({{value.terms, value.base, divisor}, value.fits});
  if (is_new)
    entry->second =
        add_pin({.line = line(value.terms, value.base), .divisor = divisor}, value.fits);
  return entry->second;
}

Id AffineAlgebra::pin(const Affine& value) {
  return value.is_scalar() ? value.base : pin_quotient(value, Scalars::kOne);
}

Id AffineAlgebra::is_negative(const Affine& value) {
  const Id quotient = pin_quotient(value, scalars_.constant(ClosedForm::kMaxDivisor));
  return scalars_.multiply(quotient, scalars_.constant(-1));
}

// Rewrites the factored variables. With `keep_factored` the result is right before the pins too.
Affine AffineAlgebra::in_factors(Affine value, bool keep_factored) {
  for (const Pin& pin : form_.pins) {
    if (pin.kind != Pin::Kind::kFactor) continue;
    const Id slope = slope_of(value, pin.variable);
    if (slope == Scalars::kZero) continue;
    Affine factors{.terms = {{pin.quotient, pin.divisor}, {pin.quotient + 1, Scalars::kOne}}};
    if (!keep_factored)
      factors = difference(factors, {pin.line.base, {{pin.variable, Scalars::kOne}}});
    value = sum(std::move(value), scaled(factors, slope));
  }
  return value;
}

// Once the other variables are fused into t, the value is slope * (t + shift) + rest. The slope
// must divide the divisor.
auto AffineAlgebra::factor(const Affine& value, Term finest, Id divisor) -> Parts {
  const auto [t, slope] = finest;
  Affine rest{.fits = value.fits};
  Id shift = value.base;
  Id period = divisor;
  if (slope != Scalars::kOne) {
    const auto by_slope = [&, by = slope](Op op, Id id) {
      return scalars_.make({op, kSigned, 0, {id, by}});
    };
    shift = by_slope(Op::kDivide, value.base);
    period = by_slope(Op::kDivide, divisor);
    rest.base = by_slope(Op::kRemainder, value.base);
    add_fits(rest.fits, within({rest.base}, {0, ClosedForm::kLimit}).fits);
    add_fits(rest.fits, within({by_slope(Op::kRemainder, divisor)}, {0, 0}).fits);
    // Otherwise the lines would be the value only modulo 2^64.
    add_fits(rest.fits, within({value.base, value.terms}, {0, ClosedForm::kLimit}).fits);
  }
  const Affine quotient = variable(Scalars::kZero, Scalars::kZero, Values::kAll);
  const Affine remainder = variable(Scalars::kZero, Scalars::kZero, Values::kAll);
  if (failed_) return {};
  const uint32_t index = quotient.terms.front().variable;
  add_pin(
      {Pin::Kind::kFactor, line({}, shift), line(value.terms, Scalars::kZero), period, t, index},
      std::exchange(rest.fits, {}));
  if (failed_) return {};
  stages_[index] = stages_[index + 1] = scalars_.stage_count() - 1;
  return {quotient, sum(scaled(remainder, slope), rest)};
}

auto AffineAlgebra::divide_by_pin(const Affine& value, Id divisor) -> Parts {
  const Id quotient = pin_quotient(value, divisor);
  return {{quotient},
          difference({value.base, value.terms}, {scalars_.multiply(quotient, divisor)})};
}

// Takes out of `rest` the multiples of a constant that its terms hold, and returns how many they
// are. With `termwise` each variable is factored, so that little is left.
Affine AffineAlgebra::take_multiples(Affine& rest, int64_t divisor, bool termwise) {
  const Id unit = scalars_.constant(divisor);
  // Within these bounds, dividing the value is the same as dividing its terms.
  Affine left = within(rest, Interval::of(kSigned));
  Affine whole;
  for (const Term& term : rest.terms) {
    const int64_t slope = scalars_.constant_of(term.slope).value_or(kMaxSlope);
    if (slope >= kMaxSlope || (slope % divisor != 0 && !termwise)) continue;
    Affine times{.terms = {{term.variable, Scalars::kOne}}};
    if (slope % divisor == 0) {
      times = scaled(times, scalars_.constant(slope / divisor));
    } else {
      times = scaled(factor(times, times.terms.front(), unit).quotient, term.slope);
    }
    left = difference(in_factors(left, false), scaled(times, unit));
    whole = sum(whole, times);
  }
  if (!whole.terms.empty()) rest = within(std::move(left), Interval::of(kSigned));
  return whole;
}

// A rising line most often is an index, with many quotients. A falling one is the work that is left
// for a thread, with few.
auto AffineAlgebra::divide_anew(const Affine& value, Id divisor) -> Parts {
  const int64_t known = scalars_.constant_of(divisor).value_or(0);
  if (has_data(value) || known >= kLargeDivisor) return divide_by_pin(value, divisor);
  Affine rest = in_factors(value, false);
  const auto size_of = [&](const Term& term) {
    return scalars_.constant_of(term.slope).value_or(INT64_MAX);
  };
  const auto rises = [&](const Term& term) {
    return size_of(term) > 0 && scalars_.stage_of(term.slope) == 0;
  };
  if (!std::ranges::all_of(rest.terms, rises)) return divide_by_pin(value, divisor);
  const auto is_ragged = [&](const Term& term) { return size_of(term) % known != 0; };
  const bool termwise =
      known > 0 && known <= kSmallDivisor && std::ranges::count_if(rest.terms, is_ragged) > 1;
  const Affine whole = known > 0 ? take_multiples(rest, known, termwise) : Affine{};
  // The factors of one variable can seldom be fused again.
  const bool by_pin = termwise || rest.terms.empty() || rest.terms.size() > value.terms.size();
  const Parts parts = by_pin ? divide_by_pin(rest, divisor)
                             : factor(rest, std::ranges::min(rest.terms, {}, size_of), divisor);
  return {sum(whole, parts.quotient), parts.remainder};
}

auto AffineAlgebra::divide(const Affine& value, Id divisor) -> Parts {
  if (divisor == Scalars::kOne) return {value, {}};
  const auto [entry, is_new] = divisions_.try_emplace({value.terms, value.base, divisor});
  if (is_new) return entry->second = divide_anew(value, divisor);
  Parts parts = entry->second;
  add_fits(parts.quotient.fits, value.fits);
  add_fits(parts.remainder.fits, value.fits);
  return parts;
}

ClosedForm::Line AffineAlgebra::line(const Affine::Terms& terms, Id base) {
  const auto [entry, is_new] = sums_.emplace(terms, form_.sums.size());
  if (is_new) form_.sums.push_back({terms});
  return {entry->second, base};
}

std::vector<ClosedForm::Check> AffineAlgebra::checks(std::vector<Affine::Fit> fits) {
  std::sort(fits.begin(), fits.end());
  std::vector<ClosedForm::Check> made;
  for (const auto& [terms, base, bounds] : fits) {
    const ClosedForm::Line checked = line(terms, base);
    if (made.empty() || made.back().line.sum != checked.sum || made.back().line.base != base) {
      made.push_back({checked, bounds});
    }
    ClosedForm::Bounds& both = made.back().bounds;
    both = {std::max(both.low, bounds.low), std::min(both.high, bounds.high)};
  }
  return made;
}

Scalars::Stage AffineAlgebra::stage_of(const Affine& value) const {
  Scalars::Stage stage = scalars_.stage_of(value.base);
  for (const Term& term : value.terms) {
    stage = std::max({stage, stages_[term.variable], scalars_.stage_of(term.slope)});
  }
  for (const Affine::Fit& fit : value.fits)
    stage = std::max(stage, stage_of({fit.base, fit.terms}));
  return stage;
}

}  // namespace reprise::expression
