// Comparisons and selection.
#include "cpu_device/exec/floats.h"

namespace reprise::exec {
namespace {

// Every comparison is one of these, perhaps with its operands swapped or its answer inverted.
enum class Test { kEqual, kLess, kLessOrEqual, kLessOrGreater, kUnordered };

struct Comparison {
  std::string_view name;
  Test test;
  bool swaps = false;
  bool inverts = false;
};

constexpr Comparison kComparisons[] = {
    {"eq", Test::kEqual},
    {"ne", Test::kLessOrGreater},
    {"lt", Test::kLess},
    {"le", Test::kLessOrEqual},
    {"gt", Test::kLess, true},
    {"ge", Test::kLessOrEqual, true},
    {"lo", Test::kLess},
    {"ls", Test::kLessOrEqual},
    {"hi", Test::kLess, true},
    {"hs", Test::kLessOrEqual, true},
    {"equ", Test::kLessOrGreater, false, true},
    {"neu", Test::kEqual, false, true},
    {"ltu", Test::kLessOrEqual, true, true},
    {"leu", Test::kLess, true, true},
    {"gtu", Test::kLessOrEqual, false, true},
    {"geu", Test::kLess, false, true},
    {"nan", Test::kUnordered},
    {"num", Test::kUnordered, false, true},
};

template <typename T>
Slot apply_test(Decoder& d, Test test, Slot a, Slot b) {
  if (test == Test::kEqual) return d.map([](T x, T y) { return truth(x == y); }, a, b);
  if (test == Test::kLess) return d.map([](T x, T y) { return truth(x < y); }, a, b);
  if (test == Test::kLessOrEqual) return d.map([](T x, T y) { return truth(x <= y); }, a, b);
  if (test == Test::kLessOrGreater) {
    return d.map([](T x, T y) { return truth(x < y) | truth(y < x); }, a, b);
  }
  if constexpr (std::is_floating_point_v<T>) {
    return d.map([](T x, T y) { return truth(std::isunordered(x, y)); }, a, b);
  }
  return d.refuse();
}

// What setp and set have in common.
class Condition {
 public:
  Condition(Decoder& d, Type type)
      : d_(d),
        type_(type),
        flushes_(d.take("ftz")),
        combiner_(d.take_one_of({"and", "or", "xor"})) {
    for (const Comparison& comparison : kComparisons) {
      if (!d.take(comparison.name)) continue;
      comparison_ = comparison;
      return;
    }
    d.refuse();
  }

  // For half number `part`, if the operands are pairs.
  [[nodiscard]] Slot evaluate(unsigned part, bool inverted = false) const {
    Slot a = input(1, part);
    Slot b = input(2, part);
    if (comparison_.swaps) std::swap(a, b);
    const auto test = [&]<typename T>(T) { return apply_test<T>(d_, comparison_.test, a, b); };
    const Slot answer = type_.is_integer() ? with_integer(type_, test) : with_float(a, test);
    return combine(comparison_.inverts != inverted ? d_.invert(answer) : answer);
  }

 private:
  [[nodiscard]] Slot input(size_t position, unsigned part) const {
    const Slot bits = d_.read(position, type_);
    return type_.is_integer() ? bits : unpack_float(d_, bits, type_, flushes_, part);
  }

  [[nodiscard]] Slot combine(Slot answer) const {
    if (!combiner_) return answer;
    const Slot other = d_.read(3, kPredicate);
    if (combiner_ == 0) return d_.map([](uint32_t x, uint32_t y) { return x & y; }, answer, other);
    if (combiner_ == 1) return d_.map([](uint32_t x, uint32_t y) { return x | y; }, answer, other);
    return d_.map([](uint32_t x, uint32_t y) { return x ^ y; }, answer, other);
  }

  Decoder& d_;
  Type type_;
  bool flushes_;
  std::optional<unsigned> combiner_;
  Comparison comparison_ = kComparisons[0];
};

void set_predicate(Decoder& d) {
  const Type type = d.take_type();
  const Condition condition(d, type);
  const ptx::Operand& target = d.operand(0);
  if (target.kind != ptx::Operand::Kind::kPair) return d.write(condition.evaluate(0), kPredicate);
  d.write(target.elements[0], condition.evaluate(0), kPredicate);
  d.write(target.elements[1], type.is_pair ? condition.evaluate(1) : condition.evaluate(0, true),
          kPredicate);
}

Slot choose(Decoder& d, Type type, Slot predicate, Slot if_true, Slot if_false) {
  return with_unsigned(type, [&]<typename T>(T) {
    return d.map(
        [](int32_t p, T x, T y) { return (x & static_cast<T>(p)) | (y & ~static_cast<T>(p)); },
        predicate, if_true, if_false);
  });
}

void set_value(Decoder& d) {
  const Type to = d.take_type();
  const Type from = d.take_type();
  const Condition condition(d, from);
  uint32_t yes = UINT32_MAX;
  if (to == kF32) yes = std::bit_cast<uint32_t>(1.0F);
  if (to.is_half()) yes = to_half(1, half_format(to), Rounding::kNearest);
  const auto value = [&](unsigned part) {
    return choose(d, kU32, condition.evaluate(part), d.constant(yes), d.constant(0));
  };
  const Slot low = value(0);
  d.write(from.is_pair ? join_halves(d, low, value(1)) : low, to);
}

void select_by_predicate(Decoder& d) {
  const Type type = d.take_type();
  d.write(choose(d, type, d.read(3, kPredicate), d.read(1, type), d.read(2, type)), type);
}

void select_by_sign(Decoder& d) {
  const Type type = d.take_type();
  const Type sign_type = d.take_type();
  const Slot sign = d.read(3, sign_type);
  const Slot zero = d.constant(0);
  const Slot is_positive = sign_type == kF32
                               ? apply_test<float>(d, Test::kLessOrEqual, zero,
                                                   unpack_float(d, sign, kF32, d.take("ftz")))
                               : apply_test<int32_t>(d, Test::kLessOrEqual, zero, sign);
  d.write(choose(d, type, is_positive, d.read(1, type), d.read(2, type)), type);
}

}  // namespace

Opcodes compare_opcodes() {
  return {{"setp", set_predicate},
          {"set", set_value},
          {"selp", select_by_predicate},
          {"slct", select_by_sign}};
}

}  // namespace reprise::exec
