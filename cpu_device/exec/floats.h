// The steps that floating-point instructions have in common.
//
// A 16-bit value is computed on as a double and rounded once, at the end.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "cpu_device/exec/decoder.h"
#include "cpu_device/exec/half.h"

namespace reprise::exec {

// Which NaN a host instruction gives depends on how the compiler ordered its operands, so
// arithmetic gives one NaN only.
inline float canonical(float x) { return x == x ? x : std::bit_cast<float>(0x7fffffffU); }
inline double canonical(double x) { return x == x ? x : std::bit_cast<double>(0xfff8ULL << 48); }

template <typename T>
T without_subnormals(T x) {
  return std::fabs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

inline HalfFormat half_format(Type type) {
  return type.kind == Type::Kind::kHalf ? HalfFormat::kIeee : HalfFormat::kBfloat;
}

// Nearest if the instruction does not say.
Rounding take_rounding(Decoder& d);
// Makes the operation that was emitted last round that way.
void round_last_op(Decoder& d, Rounding rounding);

// A float or a double, from the bits of a `type`, or from half number `part` of a pair.
Slot unpack_float(Decoder& d, Slot bits, Type type, bool flushes, unsigned part = 0);
// The reverse, for one value. Only a 16-bit `type` needs rounding.
Slot pack_float(Decoder& d, Slot value, Type type, bool flushes, Rounding rounding);
Slot join_halves(Decoder& d, Slot low, Slot high);

// Applies .sat and .relu, if the instruction has them.
struct Clamp {
  explicit Clamp(Decoder& d) : to_unit(d.take("sat")), to_positive(d.take("relu")) {}
  Slot operator()(Decoder& d, Slot value) const;

  bool to_unit;
  bool to_positive;
};

}  // namespace reprise::exec
