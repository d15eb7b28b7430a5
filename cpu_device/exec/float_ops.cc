// Floating-point arithmetic. The .approx forms are computed more exactly than a device does.
#include <functional>

#include "cpu_device/exec/floats.h"

namespace reprise::exec {
namespace {

using Inputs = std::array<Slot, 3>;

// Decodes an instruction of `kInputs` operands whose last step, `kCompute`, is the one that rounds.
template <size_t kInputs, Slot (*kCompute)(Decoder&, Type, const Inputs&)>
void arithmetic(Decoder& d) {
  const Type type = d.take_type();
  const Rounding rounding = take_rounding(d);
  const bool flushes = d.take("ftz");
  const Clamp clamp(d);
  d.take_all({"approx", "full"});
  if (type.is_half() && rounding != Rounding::kNearest) d.refuse();

  std::array<Slot, 2> results;
  for (unsigned part = 0; part < (type.is_pair ? 2 : 1); ++part) {
    Inputs in;
    for (size_t i = 0; i < kInputs; ++i)
      in[i] = unpack_float(d, d.read(i + 1, type), type, flushes, part);
    const Slot value = kCompute(d, type, in);
    round_last_op(d, rounding);
    results[part] = pack_float(d, clamp(d, value), type, flushes, rounding);
  }
  d.write(type.is_pair ? join_halves(d, results[0], results[1]) : results[0], type);
}

template <typename Operator>
Slot binary(Decoder& d, Type /*type*/, const Inputs& in) {
  return with_float(in[0], [&]<typename T>(T) {
    return d.map([](T a, T b) { return canonical(Operator()(a, b)); }, in[0], in[1]);
  });
}

// a * b + c for 16-bit values. An inexact sum is made odd, so that rounding it again to 16 bits
// gives what rounding the exact sum would.
double fused_halves(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

Slot fused(Decoder& d, Type type, const Inputs& in) {
  if (type.is_half()) {
    return d.map_scalar([](double a, double b, double c) { return fused_halves(a, b, c); }, in[0],
                        in[1], in[2]);
  }
  return with_float(in[0], [&]<typename T>(T) {
    return d.map([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }, in[0], in[1], in[2]);
  });
}

struct Reciprocal {
  template <typename T>
  T operator()(T a) const {
    return 1 / a;
  }
};
struct SquareRoot {
  template <typename T>
  T operator()(T a) const {
    return std::sqrt(a);
  }
};
struct Negate {
  template <typename T>
  T operator()(T a) const {
    return -a;
  }
};
struct Absolute {
  template <typename T>
  T operator()(T a) const {
    return std::fabs(a);
  }
};

// Those that only change the sign keep the rest of a NaN.
template <typename Operator, bool kKeepsNan = false>
Slot unary(Decoder& d, Type /*type*/, const Inputs& in) {
  return with_float(in[0], [&]<typename T>(T) {
    return d.map([](T a) { return kKeepsNan ? Operator()(a) : canonical(Operator()(a)); }, in[0]);
  });
}

double reciprocal_root(double a) { return 1 / std::sqrt(a); }

template <double (*kFunction)(double)>
Slot elementary(Decoder& d, Type /*type*/, const Inputs& in) {
  return with_float(in[0], [&]<typename T>(T) {
    return d.map_scalar([](T a) { return canonical(static_cast<T>(kFunction(a))); }, in[0]);
  });
}

// A NaN loses to a number, and -0 is below +0.
template <bool kLargest, typename T>
T extreme_of(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const auto x = std::bit_cast<Bits>(a);
  const auto y = std::bit_cast<Bits>(b);
  const T tie = std::bit_cast<T>(kLargest ? x & y : x | y);
  const T winner = (kLargest ? a > b : a < b) ? a : b;
  const T ordered = a == b ? tie : winner;
  return canonical(std::isnan(b) ? a : ordered);
}

template <bool kLargest, bool kNanWins>
Slot extreme(Decoder& d, Type /*type*/, const Inputs& in) {
  return with_float(in[0], [&]<typename T>(T) {
    return d.map(
        [](T a, T b) {
          return kNanWins && std::isunordered(a, b) ? canonical(T{NAN})
                                                    : extreme_of<kLargest>(a, b);
        },
        in[0], in[1]);
  });
}

template <bool kLargest>
void min_or_max(Decoder& d) {
  if (d.take("NaN")) return arithmetic<2, extreme<kLargest, true>>(d);
  arithmetic<2, extreme<kLargest, false>>(d);
}

Slot copy_sign(Decoder& d, Type /*type*/, const Inputs& in) {
  return with_float(in[0], [&]<typename T>(T) {
    return d.map([](T sign, T magnitude) { return std::copysign(magnitude, sign); }, in[0], in[1]);
  });
}

void test_property(Decoder& d) {
  // For each property, the classes that have it. PTX counts zero as normal.
  constexpr uint32_t kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr uint32_t kFinite = kNormal | 1 << FP_SUBNORMAL;
  constexpr std::array<uint32_t, 6> kClasses = {
      kFinite,     1 << FP_INFINITE, kFinite | 1 << FP_INFINITE,
      1 << FP_NAN, kNormal,          1 << FP_SUBNORMAL};
  const auto property =
      d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.take_type();
  if (!property || type.is_half()) d.refuse();
  const Slot a = d.read(1, type);
  const auto result = [&]<typename T>(T) {
    return d.map_scalar(
        [](T x, uint32_t classes) { return truth(classes >> std::fpclassify(x) & 1); }, a,
        d.constant(kClasses[property.value_or(0)]));
  };
  d.write(with_float(a, result), kPredicate);
}

}  // namespace

Opcodes float_opcodes() {
  return {{"add", arithmetic<2, binary<std::plus<>>>},
          {"sub", arithmetic<2, binary<std::minus<>>>},
          {"mul", arithmetic<2, binary<std::multiplies<>>>},
          {"div", arithmetic<2, binary<std::divides<>>>},
          {"fma", arithmetic<3, fused>},
          {"mad", arithmetic<3, fused>},
          {"rcp", arithmetic<1, unary<Reciprocal>>},
          {"sqrt", arithmetic<1, unary<SquareRoot>>},
          {"neg", arithmetic<1, unary<Negate, true>>},
          {"abs", arithmetic<1, unary<Absolute, true>>},
          {"rsqrt", arithmetic<1, elementary<reciprocal_root>>},
          {"sin", arithmetic<1, elementary<::sin>>},
          {"cos", arithmetic<1, elementary<::cos>>},
          {"ex2", arithmetic<1, elementary<::exp2>>},
          {"lg2", arithmetic<1, elementary<::log2>>},
          {"tanh", arithmetic<1, elementary<::tanh>>},
          {"min", min_or_max<false>},
          {"max", min_or_max<true>},
          {"copysign", arithmetic<2, copy_sign>},
          {"testp", test_property}};
}

}  // namespace reprise::exec
