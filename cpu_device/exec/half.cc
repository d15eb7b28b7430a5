#include "cpu_device/exec/half.h"

#include <algorithm>
#include <cmath>

namespace reprise::exec {
namespace {

constexpr uint32_t kSign = 0x8000;
constexpr uint32_t kMagnitude = 0x7fff;

struct Fields {
  explicit Fields(HalfFormat format)
      : fraction_bits(static_cast<int>(format)),
        min_exponent(2 - (1 << (14 - fraction_bits))),
        infinity(kMagnitude >> fraction_bits << fraction_bits) {}

  int fraction_bits;
  int min_exponent;  // Of a normal number.
  uint32_t infinity;
};

}  // namespace

double from_half(uint32_t bits, HalfFormat format) {
  const Fields fields(format);
  const uint32_t magnitude = bits & kMagnitude;
  double value = magnitude == fields.infinity ? INFINITY : NAN;
  if (magnitude < fields.infinity) {
    const int binade = std::max(static_cast<int>(magnitude >> fields.fraction_bits) - 1, 0);
    value = std::ldexp(magnitude - (binade << fields.fraction_bits),
                       fields.min_exponent + binade - fields.fraction_bits);
  }
  return bits & kSign ? -value : value;
}

uint32_t to_half(double value, HalfFormat format, Rounding rounding) {
  const Fields fields(format);
  if (std::isnan(value)) return kMagnitude;
  const uint32_t sign = std::signbit(value) ? kSign : 0;
  if (std::isinf(value)) return sign | fields.infinity;

  const int exponent = std::max(std::ilogb(value), fields.min_exponent);
  const double units = std::ldexp(std::fabs(value), fields.fraction_bits - exponent);
  const auto whole = static_cast<uint32_t>(units);
  const double rest = units - whole;
  const bool is_nearest = rounding == Rounding::kNearest;
  const bool is_outward = rounding == (sign ? Rounding::kDown : Rounding::kUp);
  const bool rounds_up =
      is_nearest ? rest > 0.5 || (rest == 0.5 && whole % 2 == 1) : is_outward && rest > 0;
  // A carry out of the fraction lands in the exponent, which is where it belongs.
  const uint32_t magnitude =
      ((exponent - fields.min_exponent) << fields.fraction_bits) + whole + rounds_up;
  return sign |
         std::min(magnitude, is_nearest || is_outward ? fields.infinity : fields.infinity - 1);
}

double from_quarter(uint32_t bits, QuarterFormat format) {
  if (format == QuarterFormat::kE5m2) return from_half(bits << 8, HalfFormat::kIeee);
  // E4M3 has no infinity, and one NaN. Its other values are halves with 8 less in their bias.
  if ((bits & 0x7f) == 0x7f) return NAN;
  return 256 * from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7, HalfFormat::kIeee);
}

uint32_t to_quarter(double value, QuarterFormat format) {
  if (std::isnan(value)) return 0x7f;
  const bool is_e4m3 = format == QuarterFormat::kE4m3;
  const auto fraction_bits = static_cast<int>(format);
  const int min_exponent = is_e4m3 ? -6 : -14;
  const double size = std::min(std::fabs(value), is_e4m3 ? 448.0 : 57344.0);
  const int exponent = std::max(std::ilogb(size), min_exponent);
  const auto units =
      static_cast<uint32_t>(std::nearbyint(std::ldexp(size, fraction_bits - exponent)));
  return (std::signbit(value) ? 0x80 : 0) | (((exponent - min_exponent) << fraction_bits) + units);
}

}  // namespace reprise::exec
