// The 16-bit and 8-bit floating-point formats, to and from double, which holds all their values.
#pragma once

#include <cstdint>

namespace reprise::exec {

// In the order of PTX's .rn, .rz, .rm and .rp.
enum class Rounding : uint32_t { kNearest, kToZero, kDown, kUp };

// Each is its number of fraction bits.
enum class HalfFormat : uint32_t { kIeee = 10, kBfloat = 7 };

// Reads the low 16 bits.
[[nodiscard]] double from_half(uint32_t bits, HalfFormat format);
// Every NaN becomes 0x7fff.
[[nodiscard]] uint32_t to_half(double value, HalfFormat format, Rounding rounding);

// Each is its number of fraction bits.
enum class QuarterFormat : uint32_t { kE4m3 = 3, kE5m2 = 2 };

// Reads the low 8 bits.
[[nodiscard]] double from_quarter(uint32_t bits, QuarterFormat format);
// Rounds to the nearest finite value. Every NaN becomes 0x7f.
[[nodiscard]] uint32_t to_quarter(double value, QuarterFormat format);

}  // namespace reprise::exec
