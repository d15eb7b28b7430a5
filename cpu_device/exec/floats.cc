#include "cpu_device/exec/floats.h"

#include <cfenv>

namespace reprise::exec {
namespace {

bool run_rounded(const Op& op, Warp& warp, Mask lanes) {
  std::fesetround(static_cast<int>(op.immediate));
  const bool ok = op.rounded(op, warp, lanes);
  std::fesetround(FE_TONEAREST);
  return ok;
}

Slot flush(Decoder& d, Slot bits, Type type) {
  if (type.is_half()) {
    const uint32_t exponent_bits = type.kind == Type::Kind::kHalf ? 0x7c00 : 0x7f80;
    return d.map([](uint32_t x, uint32_t exponent) { return x & exponent ? x : x & 0x8000; }, bits,
                 d.constant(exponent_bits));
  }
  return with_float(
      bits, [&]<typename T>(T) { return d.map([](T x) { return without_subnormals(x); }, bits); });
}

}  // namespace

Rounding take_rounding(Decoder& d) {
  return static_cast<Rounding>(d.take_one_of({"rn", "rz", "rm", "rp"}).value_or(0));
}

void round_last_op(Decoder& d, Rounding rounding) {
  constexpr std::array kModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (rounding == Rounding::kNearest) return;
  Op& op = d.last_op();
  op.rounded = std::exchange(op.run, run_rounded);
  op.immediate = kModes[static_cast<size_t>(rounding)];
}

Slot unpack_float(Decoder& d, Slot bits, Type type, bool flushes, unsigned part) {
  if (type.is_integer() || type == kPredicate) return d.refuse();
  if (part == 1) bits = d.map([](uint32_t x) { return x >> 16; }, bits);
  if (flushes) bits = flush(d, bits, type);
  if (!type.is_half()) return bits;
  return d.map_scalar([](uint32_t x, HalfFormat format) { return from_half(x, format); }, bits,
                      d.constant(static_cast<uint32_t>(half_format(type))));
}

Slot pack_float(Decoder& d, Slot value, Type type, bool flushes, Rounding rounding) {
  if (type.is_half()) {
    value = d.map_scalar(
        [](double x, HalfFormat format, Rounding how) { return to_half(x, format, how); }, value,
        d.constant(static_cast<uint32_t>(half_format(type))),
        d.constant(static_cast<uint32_t>(rounding)));
  }
  return flushes ? flush(d, value, type) : value;
}

Slot join_halves(Decoder& d, Slot low, Slot high) {
  return d.map([](uint32_t x, uint32_t y) { return (x & 0xffff) | y << 16; }, low, high);
}

Slot Clamp::operator()(Decoder& d, Slot value) const {
  return with_float(value, [&]<typename T>(T) {
    if (to_unit) return d.map([](T x) { return x > 0 ? (x < 1 ? x : T{1}) : T{0}; }, value);
    return to_positive ? d.map([](T x) { return x <= 0 ? T{0} : x; }, value) : value;
  });
}

}  // namespace reprise::exec
