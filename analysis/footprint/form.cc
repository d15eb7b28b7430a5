#include "analysis/footprint/form.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace reprise::expression {
namespace {

constexpr Form kFalse{0};
constexpr Form kTrue{1};
constexpr Wide kShortPeriod = 4;
constexpr uint32_t kMaxGrain = INT32_MAX;

// The divisor is positive. A division of 128 bits is a slow call.
Wide floor_divide(Wide value, Wide divisor) {
  if (value >= 0 && value < divisor) return 0;
  const bool narrow = value == static_cast<int64_t>(value) && divisor <= INT64_MAX;
  const Wide quotient =
      narrow ? static_cast<int64_t>(value) / static_cast<int64_t>(divisor) : value / divisor;
  return quotient * divisor > value ? quotient - 1 : quotient;
}

Wide ceiling_divide(Wide value, Wide divisor) { return -floor_divide(-value, divisor); }

uint32_t steepest(const Form& form) {
  const auto flatter = [](Wide left, Wide right) { return magnitude(left) < magnitude(right); };
  return std::max_element(form.slopes.begin(), form.slopes.end(), flatter) - form.slopes.begin();
}

// Of the dimensions along which the form changes.
uint32_t longest(const Form& form, const std::array<uint64_t, kDimensions>& extents) {
  uint32_t best = steepest(form);
  for (uint32_t d = 0; d < kDimensions; ++d) {
    if (form.slopes[d] != 0 && extents[d] > extents[best]) best = d;
  }
  return best;
}

}  // namespace

std::optional<Wide> Form::constant() const {
  Wide variation = slack;
  for (const Wide slope : slopes) variation |= slope;
  return variation == 0 ? std::optional(origin) : std::nullopt;
}

bool Form::is_multiple_of(Wide unit) const {
  const auto divides = [&](Wide value) { return value == 0 || value % unit == 0; };
  return unit == 1 ||
         (slack == 0 && divides(origin) && std::all_of(slopes.begin(), slopes.end(), divides));
}

Form Form::wrapped() const {
  if (slack >= power_of_two(64) - 1) return anything(wish);
  Form form = *this;
  form.origin = static_cast<int64_t>(origin);
  for (Wide& slope : form.slopes) slope = static_cast<int64_t>(slope);
  return form;
}

Form operator+(Form left, const Form& right) {
  left.origin += right.origin;
  if (right.slack != 0) left.grain = std::gcd(left.slack == 0 ? 0 : left.grain, right.grain);
  left.slack += right.slack;
  for (size_t d = 0; d < kDimensions; ++d) left.slopes[d] += right.slopes[d];
  left.wish = left.wish.or_else(right.wish);
  return left;
}

Form operator+(Form form, Wide addend) {
  form.origin += addend;
  return form;
}

Form operator*(Form form, Wide factor) {
  if (factor == 0) return {};
  form.origin = (factor < 0 ? form.origin + form.slack : form.origin) * factor;
  form.slack *= magnitude(factor);
  if (form.slack != 0 && magnitude(factor) < kMaxGrain && form.grain < kMaxGrain) {
    form.grain *= static_cast<uint64_t>(magnitude(factor));
  }
  for (Wide& slope : form.slopes) slope *= factor;
  return form;
}

Interval Space::range(const Form& form) const {
  Interval values{form.origin, form.origin + form.slack};
  for (size_t d = 0; d < kDimensions; ++d) {
    if (form.slopes[d] == 0) continue;
    const Wide reach = form.slopes[d] * (extents[d] - 1);
    values.low += std::min<Wide>(reach, 0);
    values.high += std::max<Wide>(reach, 0);
  }
  return values;
}

Wish Space::narrowing(const Form& form) const {
  const uint32_t d = steepest(form);
  if (form.slopes[d] == 0) return form.wish;
  return form.wish.or_else({Wish::Kind::kBisect, d, extents[d] / 2});
}

// Parts the points where the sign of the form is certain from those where it is not.
Wish Space::boundary(const Form& form) const {
  if (form.wish.is_precise()) return form.wish;
  const uint32_t d = steepest(form);
  if (form.slopes[d] == 0) return form.wish;
  Form rest = form.slopes[d] > 0 ? form : form * -1 + -1;
  const Wide slope = std::exchange(rest.slopes[d], 0);
  const Interval others = range(rest);
  for (const Wide other : {others.high, others.low}) {
    const Wide at = ceiling_divide(-other, slope);
    if (at > 0 && at < extents[d]) return {Wish::Kind::kCut, d, static_cast<uint64_t>(at)};
  }
  return form.slack > 0 ? form.wish : narrowing(form);
}

Form Space::is_negative(const Form& form) const {
  const Interval values = range(form);
  if (values.high < 0) return kTrue;
  return values.low >= 0 ? kFalse : Form::between({0, 1}, boundary(form));
}

Form Space::is_zero(const Form& form) const {
  const Interval values = range(form);
  if (values.low > 0 || values.high < 0) return kFalse;
  if (values.low == values.high) return kTrue;
  return Form::between({0, 1}, boundary(values.low < 0 ? form : form + -1));
}

// For a form that crosses multiples of `period`: cuts off a ragged start and a ragged end, and then
// makes one dimension of the whole periods and one of the places within a period.
Wish Space::periods(const Form& form, Wide period) const {
  if (form.slack > 0) return form.wish;
  const uint32_t d = period > kShortPeriod ? steepest(form) : longest(form, extents);
  const Form rising = form.slopes[d] > 0 ? form : form * -1 + -1;
  const Interval values = range(rising);
  const Wide first_end = (floor_divide(values.low, period) + 1) * period;
  if (values.high < first_end + period) return boundary(rising + -first_end);
  if (period % rising.slopes[d] != 0) return narrowing(form);
  const Wide inner = period / rising.slopes[d];
  if (inner >= extents[d]) return narrowing(form);
  Space first_period = *this;
  first_period.extents[d] = static_cast<uint64_t>(inner);
  // Short periods along several dimensions, as on a checkerboard, are factored one after another.
  if (first_period.range(rising).high >= first_end && period > kShortPeriod) {
    const bool one_dimension = values.high - values.low == rising.slopes[d] * (extents[d] - 1);
    return one_dimension ? boundary(rising + -first_end) : narrowing(form);
  }
  const uint64_t ragged = extents[d] % first_period.extents[d];
  if (ragged != 0) return {Wish::Kind::kCut, d, extents[d] - ragged};
  return {Wish::Kind::kFactor, d, first_period.extents[d]};
}

Division Space::divide(const Form& form, Wide divisor) const {
  if (divisor == 1) return {form, {}};
  Division result{{}, form};
  for (size_t d = 0; d < kDimensions; ++d) {
    if (form.slopes[d] == 0 || form.slopes[d] % divisor != 0) continue;
    result.quotient.slopes[d] = std::exchange(result.remainder.slopes[d], 0) / divisor;
  }
  const Interval rest = range(result.remainder);
  result.quotient.origin = floor_divide(rest.low, divisor);
  result.quotient.slack = floor_divide(rest.high, divisor) - result.quotient.origin;
  if (result.quotient.slack == 0) {
    result.remainder.origin -= result.quotient.origin * divisor;
  } else {
    result.quotient.wish = periods(result.remainder, divisor);
    result.remainder = Form::between({0, divisor - 1}, result.quotient.wish);
  }
  return result;
}

Form Space::read_as(const Form& form, Type type) const {
  const Interval allowed = Interval::of(type);
  if (allowed.holds(range(form))) return form;
  return divide(form + -allowed.low, power_of_two(type.bits)).remainder + allowed.low;
}

Form Space::multiply(const Form& left, const Form& right) const {
  const Wish wish = narrowing(left).or_else(narrowing(right));
  const auto scale = [&](const Form& form, Wide factor) {
    const auto small_factor = static_cast<int64_t>(factor);
    if (small_factor != 0 && form.slack >= power_of_two(63)) return Form::anything(wish);
    return (form.wrapped() * small_factor).wrapped();
  };
  if (const auto factor = right.constant()) return scale(left, *factor);
  if (const auto factor = left.constant()) return scale(right, *factor);
  const Interval a = range(left);
  const Interval b = range(right);
  constexpr Interval kSafe{-power_of_two(62), power_of_two(62)};
  if (!kSafe.holds(a) || !kSafe.holds(b)) return Form::anything(wish);
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return Form::between({low, high}, wish).wrapped();
}

Form Space::join(const Form& left, const Form& right, Wish wish) const {
  const bool parallel = left.slopes == right.slopes;
  const Interval a = parallel ? Interval{left.origin, left.origin + left.slack} : range(left);
  const Interval b = parallel ? Interval{right.origin, right.origin + right.slack} : range(right);
  Form both = Form::between({std::min(a.low, b.low), std::max(a.high, b.high)},
                            wish.or_else(left.wish).or_else(right.wish));
  if (parallel) both.slopes = left.slopes;
  return both.wrapped();
}

}  // namespace reprise::expression
