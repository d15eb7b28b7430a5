// The two 16-bit floating-point formats, to and from double, which holds all their values exactly.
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

}  // namespace reprise::exec
