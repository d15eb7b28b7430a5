// Integer instructions on parts of a word: its bytes, its halves, or a run of its bits.
#include <algorithm>

#include "cpu_device/exec/floats.h"

namespace reprise::exec {
namespace {

// Part number `index` of a word, as 32 bits.
Slot part_of(Decoder& d, Slot word, Type::Kind kind, unsigned bits, unsigned index) {
  const Slot low =
      d.map([](uint32_t x, uint32_t n) { return x >> n; }, word, d.constant(bits * index));
  return d.resize(low, {kind, bits}, false);
}

Slot add(Decoder& d, Slot a, Slot b) {
  return d.map([](uint32_t x, uint32_t y) { return x + y; }, a, b);
}
Slot smaller(Decoder& d, Slot a, Slot b) {
  return d.map([](int32_t x, int32_t y) { return std::min(x, y); }, a, b);
}
Slot larger(Decoder& d, Slot a, Slot b) {
  return d.map([](int32_t x, int32_t y) { return std::max(x, y); }, a, b);
}

Type::Kind take_signedness(Decoder& d) {
  const Type type = d.take_type();
  if (!type.is_integer() || type.bits != 32) d.refuse();
  return type.kind;
}

void dot_product_of_halves(Decoder& d) {
  const auto mode = d.take_one_of({"lo", "hi"});
  if (!mode) d.refuse();
  const Type::Kind first = take_signedness(d);
  const Type::Kind second = take_signedness(d);
  Slot total = d.read(3, kU32);
  for (unsigned i = 0; i < 2; ++i) {
    total = d.map([](uint32_t x, uint32_t y, uint32_t z) { return x * y + z; },
                  part_of(d, d.read(1, kU32), first, 16, i),
                  part_of(d, d.read(2, kU32), second, 8, 2 * mode.value_or(0) + i), total);
  }
  d.write(total, kU32);
}

template <unsigned kParts>
void absolute_differences(Decoder& d) {
  constexpr unsigned kBits = 32 / kParts;
  take_signedness(d);  // The result's, which matters only to .sat.
  const Type::Kind first = take_signedness(d);
  const Type::Kind second = take_signedness(d);
  for (size_t i = 0; i < 3; ++i) {
    if (d.operand(i).name.find('.') != std::string::npos) d.refuse("it selects parts");
  }
  const bool sums = d.take("add");
  const Slot addend = d.read(3, kU32);
  Slot total = sums ? addend : d.constant(0);
  for (unsigned i = 0; i < kParts; ++i) {
    const Slot distance = d.map(
        [](uint32_t x, uint32_t y, uint32_t kept, uint32_t shift) {
          return ((static_cast<int32_t>(x - y) < 0 ? y - x : x - y) & kept) << shift;
        },
        part_of(d, d.read(1, kU32), first, kBits, i), part_of(d, d.read(2, kU32), second, kBits, i),
        d.constant(sums ? UINT32_MAX : (1U << kBits) - 1), d.constant(sums ? 0 : i * kBits));
    total = add(d, total, distance);
  }
  d.write(total, kU32);
}

// A position or a length, which either wraps or stops at 32.
Slot read_bit_count(Decoder& d, size_t position, bool wraps) {
  return d.map([](uint32_t x, uint32_t kept) { return std::min(x & kept, 32U); },
               d.read(position, kU32), d.constant(wraps ? 31 : UINT32_MAX));
}

bool take_wrapping(Decoder& d) {
  const auto mode = d.take_one_of({"clamp", "wrap"});
  if (!mode) d.refuse();
  return mode == 1;
}

void bit_mask(Decoder& d) {
  take_signedness(d);
  const bool wraps = take_wrapping(d);
  const auto mask = [](uint32_t start, uint32_t length) {
    return static_cast<uint32_t>(((uint64_t{1} << length) - 1) << start);
  };
  d.write(d.map_scalar(mask, read_bit_count(d, 1, wraps), read_bit_count(d, 2, wraps)), kU32);
}

void extend(Decoder& d) {
  const bool is_signed = take_signedness(d) == Type::Kind::kSigned;
  const auto extended = [](uint32_t x, uint32_t length, uint32_t has_sign) {
    const uint64_t end = uint64_t{1} << length;
    const uint64_t sign = has_sign ? end / 2 : 0;
    return static_cast<uint32_t>(((x & (end - 1)) ^ sign) - sign);
  };
  d.write(d.map_scalar(extended, d.read(1, kU32), read_bit_count(d, 2, take_wrapping(d)),
                       d.constant(is_signed)),
          kU32);
}

}  // namespace

bool decode_integer_pair(Decoder& d) {
  const auto type = d.take_one_of({"u16x2", "s16x2"});
  if (!type) return false;
  const Type::Kind kind = type == 0 ? Type::Kind::kUnsigned : Type::Kind::kSigned;
  const std::string& opcode = d.opcode();
  if (opcode != "add" && opcode != "min" && opcode != "max") d.refuse();
  const auto extreme = opcode == "min" ? smaller : larger;
  const bool clamps = opcode != "add" && d.take("relu");
  const auto half = [&](unsigned index) {
    const Slot value =
        (opcode == "add" ? add : extreme)(d, part_of(d, d.read(1, kU32), kind, 16, index),
                                          part_of(d, d.read(2, kU32), kind, 16, index));
    return clamps ? larger(d, value, d.constant(0)) : value;
  };
  const Slot low = half(0);
  d.write(join_halves(d, low, half(1)), kU32);
  return true;
}

Opcodes packed_opcodes() {
  return {{"bmsk", bit_mask},
          {"szext", extend},
          {"dp2a", dot_product_of_halves},
          {"vabsdiff2", absolute_differences<2>},
          {"vabsdiff4", absolute_differences<4>}};
}

}  // namespace reprise::exec
