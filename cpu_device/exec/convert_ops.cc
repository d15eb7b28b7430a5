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

Slot integer_to_float(Decoder& d, Type to, Type from) {
  const Rounding rounding = take_rounding(d);
  const Clamp clamp(d);
  d.take("ftz");  // No integer is subnormal.
  // It would be rounded twice.
  if (to.is_pair || (to.kind == Type::Kind::kBfloat && from.wide())) return d.refuse();
  const Slot source = d.read(1, from);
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

void convert(Decoder& d) {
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
