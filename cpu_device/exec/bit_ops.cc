// Logic, shifts, bit fields, and moves.
#include <algorithm>
#include <bit>

#include "cpu_device/exec/decoder.h"

namespace reprise::exec {
namespace {

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

constexpr uint64_t low_bits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

Type word_type(Decoder& d) {
  const Type type = d.take_type();
  if (!type.is_integer() || type.bits < 32) d.refuse();
  return type;
}

Slot bitwise_or(Decoder& d, Type type, Slot a, Slot b) {
  return with_unsigned(type,
                       [&]<typename T>(T) { return d.map([](T x, T y) { return x | y; }, a, b); });
}

void logic(Decoder& d) {
  const Type type = d.take_type();
  const Slot a = d.read(1, type);
  const Slot b = d.read(2, type);
  const auto result = [&]<typename T>(T) {
    if (d.opcode() == "and") return d.map([](T x, T y) { return x & y; }, a, b);
    if (d.opcode() == "xor") return d.map([](T x, T y) { return x ^ y; }, a, b);
    return bitwise_or(d, type, a, b);
  };
  d.write(with_unsigned(type, result), type);
}

void complement(Decoder& d) {
  const Type type = d.take_type();
  d.write(d.invert(d.read(1, type)), type);
}

void logical_not(Decoder& d) {
  const Type type = d.take_type();
  const Slot a = d.read(1, type);
  const auto result = [&]<typename T>(T) { return d.map([](T x) -> T { return x == 0; }, a); };
  d.write(with_unsigned(type, result), type);
}

uint32_t look_up(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    const uint32_t matches = (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    result |= matches & truth(table >> row & 1);
  }
  return result;
}

// An instruction that is `kFunction` of its 32-bit operands.
template <auto kFunction, size_t... kPosition>
void word_function(Decoder& d) {
  if (d.take_type() != kU32) d.refuse();
  const auto function = [](decltype(uint32_t{kPosition})... words) { return kFunction(words...); };
  d.write(d.map_scalar(function, d.read(kPosition, kU32)...), kU32);
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> (4 * i);
    uint32_t byte = bytes >> (8 * (selector & 7)) & 0xff;
    if (selector & 8) byte = byte & 0x80 ? 0xff : 0;
    result |= byte << (8 * i);
  }
  return result;
}

// The position of the nth set bit from `start`, going down if n is negative.
uint32_t find_nth_set(uint32_t mask, uint32_t start, uint32_t n) {
  if (n == 0) return start < 32 && (mask >> start & 1) ? start : UINT32_MAX;
  const uint32_t step = static_cast<int32_t>(n) < 0 ? UINT32_MAX : 1;
  for (uint32_t position = start; position < 32; position += step) {
    if (mask >> position & 1) n -= step;
    if (n == 0) return position;
  }
  return UINT32_MAX;
}

// Counts beyond the width shift everything out. The count is given the width of the value so that
// the loop vectorises.
Slot shifted(Decoder& d, Type type, Slot a, Slot count, bool left) {
  if (left) {
    return with_unsigned(type, [&]<typename T>(T) {
      return d.map([](T x, T n) -> T { return (x << (n % kBits<T>)) & (T{0} - (n < kBits<T>)); }, a,
                   count);
    });
  }
  return with_integer(type, [&]<typename T>(T) {
    using Count = std::make_unsigned_t<T>;
    return d.map(
        [](T x, Count n) -> T {
          const T most = x >> (n < kBits<T> ? n : kBits<T> - 1);
          return std::is_signed_v<T> || n < kBits<T> ? most : 0;
        },
        a, count);
  });
}

void shift(Decoder& d) {
  const Type type = d.take_type();
  const Slot a = d.read(1, type);
  const ptx::Operand& by = d.operand(2);
  const Slot count = by.kind == ptx::Operand::Kind::kInteger
                         ? d.constant(static_cast<uint32_t>(by.value), type.wide())
                         : d.resize(d.read(by, kU32), kU32, type.wide());
  d.write(shifted(d, type, a, count, d.opcode() == "shl"), type);
}

template <bool kLeft, bool kClamps>
uint32_t funnel(uint32_t low, uint32_t high, uint32_t count) {
  const uint64_t both = uint64_t{high} << 32 | low;
  count = kClamps ? std::min(count, 32U) : count % 32;
  return both >> (kLeft ? 32 - count : count);
}

void funnel_shift(Decoder& d) {
  const auto direction = d.take_one_of({"r", "l"});
  const auto mode = d.take_one_of({"wrap", "clamp"});
  if (!direction || !mode) d.refuse();
  constexpr void (*kForms[2][2])(Decoder&) = {
      {word_function<funnel<false, false>, 1, 2, 3>, word_function<funnel<false, true>, 1, 2, 3>},
      {word_function<funnel<true, false>, 1, 2, 3>, word_function<funnel<true, true>, 1, 2, 3>}};
  kForms[direction.value_or(0)][mode.value_or(0)](d);
}

template <typename T>
T extract_field(T a, uint32_t position, uint32_t length) {
  position &= 0xff;
  length &= 0xff;
  if (length == 0) return 0;
  const uint32_t present = position < kBits<T> ? std::min(length, kBits<T> - position) : 0;
  const uint64_t field =
      present == 0 ? 0 : static_cast<uint64_t>(a) >> position & low_bits(present);
  const uint32_t top = std::min(position + length, kBits<T>) - 1;
  const bool is_negative = std::is_signed_v<T> && (a >> top & 1);
  return is_negative ? field | ~low_bits(present) : field;
}

void bit_field_extract(Decoder& d) {
  const Type type = word_type(d);
  const auto result = [&]<typename T>(T) {
    return d.map_scalar([](T a, uint32_t at, uint32_t n) { return extract_field(a, at, n); },
                        d.read(1, type), d.read(2, kU32), d.read(3, kU32));
  };
  d.write(with_integer(type, result), type);
}

void bit_field_insert(Decoder& d) {
  const Type type = word_type(d);
  const auto result = [&]<typename T>(T) {
    return d.map_scalar(
        [](T field, T base, uint32_t position, uint32_t length) -> T {
          position &= 0xff;
          if (position >= kBits<T>) return base;
          const T mask = low_bits(length & 0xff) << position;
          return (base & ~mask) | (field << position & mask);
        },
        d.read(1, type), d.read(2, type), d.read(3, kU32), d.read(4, kU32));
  };
  d.write(with_unsigned(type, result), type);
}

void count_bits(Decoder& d) {
  const Type type = word_type(d);
  const Slot a = d.read(1, type);
  const auto result = [&]<typename T>(T) {
    if (d.opcode() == "popc") return d.map_scalar([](T x) { return std::popcount(x); }, a);
    return d.map_scalar([](T x) { return std::countl_zero(x); }, a);
  };
  d.write(with_unsigned(type, result), kU32);
}

void find_top_bit(Decoder& d) {
  const Type type = word_type(d);
  const auto result = [&]<typename T>(T) {
    return d.map_scalar(
        [](T a, uint32_t as_shift) -> uint32_t {
          std::make_unsigned_t<T> bits = a;
          if (std::is_signed_v<T> && bits >> (kBits<T> - 1)) bits = ~bits;
          if (bits == 0) return UINT32_MAX;
          return as_shift ? std::countl_zero(bits) : std::bit_width(bits) - 1;
        },
        d.read(1, type), d.constant(d.take("shiftamt")));
  };
  d.write(with_integer(type, result), kU32);
}

void reverse_bits(Decoder& d) {
  const Type type = word_type(d);
  const auto result = [&]<typename T>(T) {
    return d.map_scalar(
        [](T a) {
          T reversed = 0;
          for (unsigned i = 0; i < kBits<T>; ++i) reversed = reversed << 1 | (a >> i & 1);
          return reversed;
        },
        d.read(1, type));
  };
  d.write(with_unsigned(type, result), type);
}

// The type of each of the parts that mov packs into `whole`, or unpacks from it.
Type part_type(Decoder& d, Type whole, const ptx::Operand& parts) {
  const size_t count = parts.elements.size();
  if ((count != 2 && count != 4) || whole.bits / count < 8 || whole == kPredicate) d.refuse();
  return {Type::Kind::kUnsigned, std::max<unsigned>(whole.bits / count, 8)};
}

Slot pack(Decoder& d, Type type, const ptx::Operand& parts) {
  const Type part = part_type(d, type, parts);
  Slot whole;
  uint64_t position = 0;
  for (const ptx::Operand& element : parts.elements) {
    const Slot value = d.resize(d.read(element, part), kU32, type.wide());
    whole = position == 0
                ? value
                : bitwise_or(d, type, whole,
                             shifted(d, type, value, d.constant(position, type.wide()), true));
    position += part.bits;
  }
  return whole;
}

void move(Decoder& d) {
  const Type type = d.take_type();
  const ptx::Operand& target = d.operand(0);
  const ptx::Operand& source = d.operand(1);
  const bool packs = source.kind == ptx::Operand::Kind::kVector;
  const Slot value = packs ? pack(d, type, source) : d.read(source, type);
  if (target.kind != ptx::Operand::Kind::kVector) return d.write(value, type);

  const Type part = part_type(d, type, target);
  const Type word = type.wide() ? kU64 : kU32;
  uint64_t position = 0;
  for (const ptx::Operand& element : target.elements) {
    const Slot low = shifted(d, word, value, d.constant(position, type.wide()), false);
    d.write(element, d.resize(low, kU32, false), part);
    position += part.bits;
  }
}

}  // namespace

Opcodes bit_opcodes() {
  return {{"and", logic},
          {"or", logic},
          {"xor", logic},
          {"not", complement},
          {"cnot", logical_not},
          {"lop3", word_function<look_up, 1, 2, 3, 4>},
          {"prmt", word_function<permute, 1, 2, 3>},
          {"shl", shift},
          {"shr", shift},
          {"shf", funnel_shift},
          {"bfe", bit_field_extract},
          {"bfi", bit_field_insert},
          {"popc", count_bits},
          {"clz", count_bits},
          {"bfind", find_top_bit},
          {"brev", reverse_bits},
          {"fns", word_function<find_nth_set, 1, 2, 3>},
          {"mov", move}};
}

}  // namespace reprise::exec
