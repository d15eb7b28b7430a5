#include "analysis/footprint/operations.h"

#include <algorithm>
#include <bit>

#include "analysis/footprint/scalars.h"

namespace reprise::expression {
namespace {

// An operand as a number, with its range.
struct Number : Interval {
  Number(const Space& space, const Form& bits, Type type) : form(space.read_as(bits, type)) {
    static_cast<Interval&>(*this) = space.range(form);
  }
  [[nodiscard]] bool is_constant() const { return low == high; }

  Form form;
};

Wish narrowing(const Space& space, const Number& left, const Number& right) {
  return space.narrowing(right.form).or_else(space.narrowing(left.form));
}

// Rounds towards zero. The device may give anything for a divisor of zero.
Division divide(const Space& space, const Number& left, const Number& right) {
  if (right.is_constant() && right.low > 0) {
    if (left.low >= 0) return space.divide(left.form, right.low);
    if (left.high <= 0) {
      const Division mirrored = space.divide(left.form * -1, right.low);
      return {mirrored.quotient * -1, mirrored.remainder * -1};
    }
    const Wish wish = space.is_negative(left.form).wish;
    return {Form::between({left.low / right.low, left.high / right.low}, wish),
            Form::between({1 - right.low, right.low - 1}, wish)};
  }
  const Wish wish = narrowing(space, left, right);
  if (left.low < 0 || right.low <= 0) return {Form::anything(wish), Form::anything(wish)};
  return {Form::between({left.low / right.high, left.high / right.low}, wish),
          Form::between({0, std::min(left.high, right.high - 1)}, wish)};
}

Form smaller(const Space& space, const Form& left, const Form& right) {
  const Form difference = left - right;
  const Interval excess = space.range(difference);
  if (excess.high <= 0) return left;
  if (excess.low >= 0) return right;
  const Interval a = space.range(left);
  const Interval b = space.range(right);
  return Form::between({std::min(a.low, b.low), std::min(a.high, b.high)},
                       space.is_negative(difference).wish);
}

Form larger(const Space& space, const Form& left, const Form& right) {
  return smaller(space, left * -1, right * -1) * -1;
}

// The least power of two above a value of at most 64 bits.
Wide power_above(Wide value) { return power_of_two(std::bit_width(static_cast<uint64_t>(value))); }

Form bitwise_and(const Space& space, const Number& left, const Number& right) {
  if (left.is_constant() && right.is_constant()) return {left.low & right.low};
  if (left.is_constant()) return bitwise_and(space, right, left);
  if (right.is_constant()) {
    if (right.low == 0) return {};
    const Wide lowest_bit = right.low & -right.low;
    const Wide top = power_above(right.low);
    const bool one_run_of_bits = right.low + lowest_bit == top;
    if (one_run_of_bits) {
      return space.divide(space.divide(left.form, top).remainder, lowest_bit).quotient * lowest_bit;
    }
  }
  return Form::between({0, std::min(left.high, right.high)}, narrowing(space, left, right));
}

Form bitwise_or(const Space& space, Op op, const Number& left, const Number& right) {
  if (left.is_constant() && right.is_constant()) {
    return {op == Op::kOr ? left.low | right.low : left.low ^ right.low};
  }
  // Compilers write a sum in this way when its terms have no bit in common.
  if (left.form.is_multiple_of(power_above(right.high)) ||
      right.form.is_multiple_of(power_above(left.high))) {
    return left.form + right.form;
  }
  // The bits above all those of the smaller stay as they are in the larger.
  const auto [small, large] =
      std::minmax(left, right, [](const Number& a, const Number& b) { return a.high < b.high; });
  const Wide unit = power_above(small.high);
  const Form high = space.divide(large.form, unit).quotient;
  return high * unit +
         Form::between({0, unit - 1}, high.wish.or_else(narrowing(space, left, right)));
}

// Compilers divide x by a constant as (x * m) / unit, with m a little above unit / constant.
std::optional<Form> divide_by_reciprocal(const Space& space, const Number& product, Wide unit) {
  Wide m = 0;
  for (const Wide slope : product.form.slopes) {
    if (slope != 0 && (m == 0 || magnitude(slope) < m)) m = magnitude(slope);
  }
  if (m < 2 || m >= unit || product.low < 0 || !product.form.is_multiple_of(m)) return std::nullopt;
  const Wide divisor = (unit + m - 1) / m;
  const Wide error_per_x = divisor * m - unit;
  if (product.high / m * error_per_x >= unit) return std::nullopt;
  return space.divide(space.divide(product.form, m).quotient, divisor).quotient;
}

Form shift(const Space& space, const Node& node, const Form& bits, const Form& amount) {
  const Number places(space, amount, Type{32});
  const Wide unit = power_of_two(std::min<Wide>(places.low, node.type.bits));
  const Wish wish = space.narrowing(places.form);
  if (node.op == Op::kShiftLeft) {
    return places.is_constant() ? space.multiply(bits, {unit}) : Form::anything(wish);
  }
  const Number value(space, bits, node.type);
  if (!places.is_constant()) {
    return Form::between({std::min<Wide>(value.low, 0), std::max<Wide>(value.high, 0)}, wish);
  }
  const std::optional<Form> quotient = divide_by_reciprocal(space, value, unit);
  return quotient ? *quotient : space.divide(value.form, unit).quotient;
}

Form float_relation(const Node& node, const Number& left, const Number& right) {
  const Scalars::Value holds =
      compare_floats(node, static_cast<int64_t>(left.low), static_cast<int64_t>(right.low));
  if (left.is_constant() && right.is_constant() && !holds.undefined) return {holds.bits};
  return Form::between({0, 1}, left.form.wish.or_else(right.form.wish));
}

Form count_until_equal(const Space& space, Type type, const Form& distance, Wide step) {
  const Form ahead = space.read_as(step < 0 ? distance * -1 : distance, Type{type.bits});
  if (ahead.is_multiple_of(magnitude(step))) return space.divide(ahead, magnitude(step)).quotient;
  return Form::anything(space.narrowing(ahead));
}

// The steps from `start` until `end` is reached or passed, if no value on the way exceeds `limit`.
Form count_upwards(const Space& space, const Form& start, Wide step, const Form& end, Wide limit) {
  const Form distance = end - start;
  if (space.range(distance).high <= 0) return {};
  if (step <= 0 || space.range(end).high - 1 + step > limit) {
    return Form::anything(space.narrowing(distance));
  }
  return larger(space, space.divide(distance + (step - 1), step).quotient, {});
}

}  // namespace

Form apply(const Space& space, const Node& node, const Form& left, const Form& right) {
  if (node.op == Op::kShiftLeft || node.op == Op::kShiftRight) {
    return shift(space, node, left, right);
  }
  const bool is_bitwise = node.op == Op::kAnd || node.op == Op::kOr || node.op == Op::kXor;
  const Type type = is_bitwise ? Type{node.type.bits} : node.type;
  const Number a(space, left, type);
  const Number b(space, right, type);
  switch (node.op) {
    case Op::kDivide:
      return divide(space, a, b).quotient;
    case Op::kRemainder:
      return divide(space, a, b).remainder;
    case Op::kMin:
      return smaller(space, a.form, b.form);
    case Op::kMax:
      return larger(space, a.form, b.form);
    case Op::kAnd:
      return bitwise_and(space, a, b);
    case Op::kOr:
    case Op::kXor:
      return bitwise_or(space, node.op, a, b);
    case Op::kLess:
      return space.is_negative(a.form - b.form);
    case Op::kEqual:
      return space.is_zero(a.form - b.form);
    case Op::kFloatLess:
    case Op::kFloatEqual:
      return float_relation(node, a, b);
    default:
      return Form::anything({});
  }
}

Form count(const Space& space, const Node& node, const Form& start, const Form& step,
           const Form& bound) {
  const Type moving{static_cast<uint8_t>(magnitude(node.value)), node.value < 0};
  const Number stride(space, step, Type{moving.bits, 1});
  if (!stride.is_constant() || stride.low == 0) return Form::anything(space.narrowing(stride.form));
  if (node.op == Op::kCountUnequal && moving.bits == node.type.bits) {
    return count_until_equal(space, moving, bound - start, stride.low);
  }
  const Interval compared = Interval::of(node.type);
  const Interval kept{std::max(Interval::of(moving).low, compared.low),
                      std::min(Interval::of(moving).high, compared.high)};
  const Number first(space, start, moving);
  const Form end = space.read_as(bound, node.type);
  if (!kept.holds(first)) return Form::anything(space.narrowing(first.form));
  switch (node.op) {
    case Op::kCountBelow:
      return count_upwards(space, first.form, stride.low, end, kept.high);
    case Op::kCountAtMost:
      return count_upwards(space, first.form, stride.low, end + 1, kept.high);
    case Op::kCountAbove:
      return count_upwards(space, first.form * -1, -stride.low, end * -1, -kept.low);
    case Op::kCountAtLeast:
      return count_upwards(space, first.form * -1, -stride.low, end * -1 + 1, -kept.low);
    default:
      return Form::anything({});
  }
}

}  // namespace reprise::expression
