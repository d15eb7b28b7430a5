// Integer arithmetic. It wraps, so most of it is done on unsigned values.
#include <algorithm>

#include "cpu_device/exec/decoder.h"

namespace reprise::exec {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
using Doubled = std::conditional_t<std::is_signed_v<T>, Int128, Uint128>;

Type integer_type(Decoder& d) {
  const Type type = d.take_type();
  if (!type.is_integer()) d.refuse();
  return type;
}

Slot sum(Decoder& d, Slot a, Slot b) {
  return with_unsigned(a.wide ? kU64 : kU32,
                       [&]<typename T>(T) { return d.map([](T x, T y) { return x + y; }, a, b); });
}

Slot difference(Decoder& d, Slot a, Slot b) {
  return with_unsigned(a.wide ? kU64 : kU32,
                       [&]<typename T>(T) { return d.map([](T x, T y) { return x - y; }, a, b); });
}

Slot saturating_sum(Decoder& d, Slot a, Slot b, bool subtracts) {
  return d.map(
      [](int32_t x, int32_t y, int32_t sign) -> int32_t {
        return std::clamp<int64_t>(x + int64_t{y} * sign, INT32_MIN, INT32_MAX);
      },
      a, b, d.constant(subtracts ? -1 : 1));
}

// a + b or a - b, with whatever carry or saturation the instruction asks for.
Slot accumulate(Decoder& d, Type type, Slot a, Slot b, bool subtracts) {
  const bool carries_in = d.opcode().ends_with('c');
  const bool carries_out = d.take("cc");
  if (!carries_in && !carries_out) {
    const bool saturates = type.is_signed() && type.bits == 32 && d.take("sat");
    if (saturates) return saturating_sum(d, a, b, subtracts);
    return subtracts ? difference(d, a, b) : sum(d, a, b);
  }
  if (type.bits < 32) return d.refuse();
  // A subtraction is a + ~b + 1, so the flag is set when it does not borrow. The manual reads the
  // other way, but nvcc's 128-bit division follows subc.cc with addc and relies on this.
  if (subtracts) b = d.invert(b);
  const Slot carry = carries_in ? kCarrySlot : d.constant(subtracts);
  if (carries_out) {
    const auto overflows = [&]<typename T>(T) {
      return d.map([](T x, T y, uint32_t in) -> uint32_t { return in ? y >= ~x : y > ~x; }, a, b,
                   carry);
    };
    d.write(kCarrySlot, with_unsigned(type, overflows));
  }
  return sum(d, sum(d, a, b), d.resize(carry, kU32, type.wide()));
}

void add_or_subtract(Decoder& d) {
  const Type type = integer_type(d);
  const Slot a = d.read(1, type);
  d.write(accumulate(d, type, a, d.read(2, type), d.opcode().starts_with("sub")), type);
}

Slot low_product(Decoder& d, Type type, Slot a, Slot b) {
  return with_unsigned(type,
                       [&]<typename T>(T) { return d.map([](T x, T y) { return x * y; }, a, b); });
}

// Of operands that have at most 32 bits.
Slot whole_product(Decoder& d, Type type, Slot a, Slot b) {
  if (type.is_signed()) return d.map([](int32_t x, int32_t y) { return int64_t{x} * y; }, a, b);
  return d.map([](uint32_t x, uint32_t y) { return uint64_t{x} * y; }, a, b);
}

Slot bits_from(Decoder& d, Slot wide, unsigned first) {
  return d.map([](uint64_t x, uint64_t shift) -> uint32_t { return x >> (shift & 63); }, wide,
               d.constant(first, true));
}

// The part of the product that .lo, .hi or .wide names. The last doubles `type`.
Slot product(Decoder& d, Type& type) {
  Slot a = d.read(1, type);
  Slot b = d.read(2, type);
  if (d.opcode().ends_with("24")) {
    a = d.resize(a, {type.kind, 24}, false);
    b = d.resize(b, {type.kind, 24}, false);
    if (d.take("hi")) return bits_from(d, whole_product(d, type, a, b), 16);
  }
  if (d.take("lo")) return low_product(d, type, a, b);
  if (!type.wide() && d.take("wide")) {
    const Slot whole = type.bits == 32 ? whole_product(d, type, a, b) : low_product(d, type, a, b);
    type.bits *= 2;
    return whole;
  }
  if (!d.take("hi")) return d.refuse();
  if (!type.wide()) return bits_from(d, whole_product(d, type, a, b), type.bits);
  const auto high = [&]<typename T>(T) {
    return d.map_scalar([](T x, T y) -> T { return Doubled<T>{x} * y >> 64; }, a, b);
  };
  return type.is_signed() ? high(int64_t{}) : high(uint64_t{});
}

void multiply(Decoder& d) {
  Type type = integer_type(d);
  const Slot result = product(d, type);
  d.write(result, type);
}

void multiply_add(Decoder& d) {
  Type type = integer_type(d);
  const Slot partial = product(d, type);
  d.write(accumulate(d, type, partial, d.read(3, type), false), type);
}

// Division by zero does not trap on a device; it gives all ones.
template <typename T>
T quotient(T a, T b) {
  if (b == 0) return ~T{0};
  if (std::is_signed_v<T> && b == ~T{0}) return 0 - static_cast<std::make_unsigned_t<T>>(a);
  return a / b;
}

template <typename T>
T remainder(T a, T b) {
  if (b == 0) return ~T{0};
  return std::is_signed_v<T> && b == ~T{0} ? 0 : a % b;
}

void divide(Decoder& d) {
  const Type type = integer_type(d);
  const Slot a = d.read(1, type);
  const Slot b = d.read(2, type);
  const auto result = [&]<typename T>(T) {
    if (d.opcode() == "rem") return d.map_scalar([](T x, T y) { return remainder(x, y); }, a, b);
    return d.map_scalar([](T x, T y) { return quotient(x, y); }, a, b);
  };
  d.write(with_integer(type, result), type);
}

Slot extreme(Decoder& d, Type type, Slot a, Slot b, bool largest) {
  return with_integer(type, [&]<typename T>(T) {
    if (largest) return d.map([](T x, T y) { return x > y ? x : y; }, a, b);
    return d.map([](T x, T y) { return x < y ? x : y; }, a, b);
  });
}

void min_or_max(Decoder& d) {
  const Type type = integer_type(d);
  const Slot a = d.read(1, type);
  Slot result = extreme(d, type, a, d.read(2, type), d.opcode() == "max");
  if (d.take("relu")) result = extreme(d, type, result, d.constant(0, type.wide()), true);
  d.write(result, type);
}

void negate_or_absolute(Decoder& d) {
  const Type type = integer_type(d);
  const Slot a = d.read(1, type);
  const Slot negated = difference(d, d.constant(0, type.wide()), a);
  d.write(d.opcode() == "neg" ? negated : extreme(d, type, a, negated, true), type);
}

void sum_absolute_difference(Decoder& d) {
  const Type type = integer_type(d);
  const Slot a = d.read(1, type);
  const Slot b = d.read(2, type);
  const Slot larger = extreme(d, type, a, b, true);
  const Slot distance = difference(d, larger, extreme(d, type, a, b, false));
  d.write(sum(d, distance, d.read(3, type)), type);
}

void dot_product_of_bytes(Decoder& d) {
  const Type first = integer_type(d);
  const Type second = integer_type(d);
  const Slot a = d.resize(d.read(1, first), kU32, true);
  const Slot b = d.resize(d.read(2, second), kU32, true);
  Slot total = d.read(3, kU32);
  for (unsigned bit = 0; bit < 32; bit += 8) {
    const Slot x = d.resize(bits_from(d, a, bit), {first.kind, 8}, false);
    const Slot y = d.resize(bits_from(d, b, bit), {second.kind, 8}, false);
    total = sum(d, total, low_product(d, kU32, x, y));
  }
  d.write(total, kU32);
}

}  // namespace

Opcodes integer_opcodes() {
  return {{"add", add_or_subtract},
          {"addc", add_or_subtract},
          {"sub", add_or_subtract},
          {"subc", add_or_subtract},
          {"mul", multiply},
          {"mul24", multiply},
          {"mad", multiply_add},
          {"madc", multiply_add},
          {"mad24", multiply_add},
          {"div", divide},
          {"rem", divide},
          {"min", min_or_max},
          {"max", min_or_max},
          {"neg", negate_or_absolute},
          {"abs", negate_or_absolute},
          {"sad", sum_absolute_difference},
          {"dp4a", dot_product_of_bytes}};
}

}  // namespace reprise::exec
