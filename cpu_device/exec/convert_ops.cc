// cvt. A floating-point source goes by way of double, which is exact, so there is one rounding.
#include <algorithm>

#include "cpu_device/exec/floats.h"

namespace reprise::exec {
namespace {

uint64_t largest(Type type) { return UINT64_MAX >> (64 - type.bits + type.is_signed()); }
int64_t smallest(Type type) { return type.is_signed() ? static_cast<int64_t>(~largest(type)) : 0; }

Slot integer_to_integer(Decoder& d, Type to, Type from) {
  const Slot value = d.read(1, from);
  if (!d.take("sat")) return d.resize(value, from, to.wide());
  const Slot clamped = d.map_scalar(
      [](uint64_t x, uint32_t is_signed, int64_t low, uint64_t high) -> uint64_t {
        const auto as_signed = static_cast<int64_t>(x);
        return is_signed && as_signed < 0 ? std::max(as_signed, low) : std::min(x, high);
      },
      d.resize(value, from, true), d.constant(from.is_signed()), d.constant(smallest(to), true),
      d.constant(largest(to), true));
  return d.resize(clamped, kU64, to.wide());
}

// Low bits that a double cannot hold are folded into one that it can, so that rounding the result
// to 16 bits gives what rounding the integer would.
Slot wide_integer_for_half(Decoder& d, Slot source, Type from) {
  return d.map_scalar(
      [](uint64_t x, uint32_t is_signed) {
        constexpr uint64_t kLost = 0x7ff;
        const bool is_negative = is_signed && x >> 63 != 0;
        uint64_t size = is_negative ? 0 - x : x;
        if (size >> 53 != 0 && (size & kLost) != 0) size = (size & ~kLost) | (kLost + 1);
        return is_negative ? -static_cast<double>(size) : static_cast<double>(size);
      },
      source, d.constant(from.is_signed()));
}

Slot integer_to_float(Decoder& d, Type to, Type from) {
  const Rounding rounding = take_rounding(d);
  const Clamp clamp(d);
  d.take("ftz");  // No integer is subnormal.
  if (to.is_pair) return d.refuse();
  const Slot source = d.read(1, from);
  if (to.kind == Type::Kind::kBfloat && from.wide()) {
    return pack_float(d, clamp(d, wide_integer_for_half(d, source, from)), to, false, rounding);
  }
  // Scalar, because vector code for unsigned sources is right only when rounding to nearest.
  const Slot value = with_integer(from, [&]<typename T>(T) {
    if (to == kF32) return d.map_scalar([](T x) { return static_cast<float>(x); }, source);
    return d.map_scalar([](T x) { return static_cast<double>(x); }, source);
  });
  round_last_op(d, rounding);
  return pack_float(d, clamp(d, value), to, false, rounding);
}

Slot read_as_double(Decoder& d, size_t position, Type from, bool flushes) {
  if (from.is_pair) return d.refuse();
  const Slot value = unpack_float(d, d.read(position, from), from, flushes && from == kF32);
  return value.wide ? value : d.map([](float x) { return double{x}; }, value);
}

// An empty slot if the instruction does not round to an integer.
Slot to_whole_number(Decoder& d, Slot value) {
  if (d.take("rni")) return d.map([](double x) { return canonical(std::nearbyint(x)); }, value);
  if (d.take("rzi")) return d.map([](double x) { return canonical(std::trunc(x)); }, value);
  if (d.take("rmi")) return d.map([](double x) { return canonical(std::floor(x)); }, value);
  if (d.take("rpi")) return d.map([](double x) { return canonical(std::ceil(x)); }, value);
  return {};
}

Slot float_to_integer(Decoder& d, Type to, Type from) {
  d.take("sat");  // It saturates anyway.
  const Slot whole = to_whole_number(d, read_as_double(d, 1, from, d.take("ftz")));
  const uint64_t nan_result = from.wide() || to.wide() ? uint64_t{1} << (to.bits - 1) : 0;
  const Slot result = d.map_scalar(
      [](double x, int64_t low, uint64_t high, uint64_t for_nan) -> uint64_t {
        if (std::isnan(x)) return for_nan;
        if (x <= static_cast<double>(low)) return low;
        if (x >= static_cast<double>(high)) return high;
        return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
      },
      whole, d.constant(smallest(to), true), d.constant(largest(to), true),
      d.constant(nan_result, true));
  return d.resize(result, kU64, to.wide());
}

Slot float_to_float(Decoder& d, Type to, Type from) {
  const Rounding rounding = take_rounding(d);
  const bool flushes = d.take("ftz");
  const Clamp clamp(d);
  const auto convert = [&](size_t position) {
    Slot value = read_as_double(d, position, from, flushes);
    if (const Slot whole = to_whole_number(d, value)) value = whole;
    if (to == kF32) {
      value = d.map([](double x) { return canonical(static_cast<float>(x)); }, value);
      round_last_op(d, rounding);
    }
    return pack_float(d, clamp(d, value), to, flushes && to == kF32, rounding);
  };
  const Slot first = convert(1);
  return to.is_pair ? join_halves(d, convert(2), first) : first;
}

constexpr Type kU16{Type::Kind::kUnsigned, 16};
constexpr Type kHalfPair{Type::Kind::kHalf, 32, true};

void to_quarters(Decoder& d, Slot format) {
  const Type from = d.take_type();
  if (from != kF32 && from != kHalfPair) d.refuse();
  const Clamp clamp(d);
  const auto quarter = [&](unsigned part) {
    const Slot value = from.is_pair ? unpack_float(d, d.read(1, from), from, false, part)
                                    : read_as_double(d, 2 - part, from, false);
    return d.map_scalar([](double x, QuarterFormat how) { return to_quarter(x, how); },
                        clamp(d, value), format);
  };
  const Slot low = quarter(0);
  d.write(d.map([](uint32_t x, uint32_t y) { return x | y << 8; }, low, quarter(1)), kU16);
}

void from_quarters(Decoder& d, Slot format) {
  if (d.take_type() != kHalfPair) d.refuse();
  const Clamp clamp(d);
  const auto half = [&](unsigned shift) {
    const Slot value = d.map_scalar(
        [](uint32_t x, uint32_t n, QuarterFormat how) { return from_quarter(x >> n, how); },
        d.read(1, kU16), d.constant(shift), format);
    return pack_float(d, clamp(d, value), kHalfPair, false, Rounding::kNearest);
  };
  const Slot low = half(0);
  d.write(join_halves(d, low, half(8)), kHalfPair);
}

void convert(Decoder& d) {
  if (const auto name = d.take_one_of({"e4m3x2", "e5m2x2"})) {
    if (!d.take("rn")) d.refuse();
    const QuarterFormat format = name == 0 ? QuarterFormat::kE4m3 : QuarterFormat::kE5m2;
    // PTX requires .satfinite in one direction, and forbids it in the other.
    return (d.take("satfinite") ? to_quarters : from_quarters)(
        d, d.constant(static_cast<uint32_t>(format)));
  }
  const Type to = d.take_type();
  const Type from = d.take_type();
  if (to == kPredicate || from == kPredicate) d.refuse();
  const auto from_integer = to.is_integer() ? integer_to_integer : integer_to_float;
  const auto from_float = to.is_integer() ? float_to_integer : float_to_float;
  d.write((from.is_integer() ? from_integer : from_float)(d, to, from), to);
}

}  // namespace

Opcodes convert_opcodes() { return {{"cvt", convert}}; }

}  // namespace reprise::exec
