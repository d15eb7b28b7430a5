// Exact sets of device bytes. They share no code with the sets of the analysis that they check.
#pragma once

#include <string>
#include <vector>

#include "analysis/footprint/footprint.h"

namespace reprise::soundness {

// Sorted ranges that do not touch.
using ByteSet = std::vector<DeviceRange>;

[[nodiscard]] ByteSet set_of(std::vector<DeviceRange> ranges);
[[nodiscard]] ByteSet set_of(const std::vector<Box>& boxes);
[[nodiscard]] ByteSet without(const ByteSet& set, const ByteSet& removed);
[[nodiscard]] ByteSet common(const ByteSet& a, const ByteSet& b);

// "12 bytes, first [0x100, 0x104)". The set must not be empty.
[[nodiscard]] std::string describe(const ByteSet& set);

}  // namespace reprise::soundness
