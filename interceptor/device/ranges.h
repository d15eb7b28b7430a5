// Ranges of device memory, from what the driver's API speaks in.
#pragma once

#include <algorithm>

#include "common/base/types.h"

namespace reprise::interceptor {

inline constexpr DeviceRange kAllMemory{DeviceAddress{0}, DeviceAddress{UINT64_MAX}};

// One that would wrap around ends with the address space.
constexpr DeviceRange range_of(uint64_t start, uint64_t size_bytes) {
  return {DeviceAddress{start}, DeviceAddress{start + std::min(size_bytes, UINT64_MAX - start)}};
}

}  // namespace reprise::interceptor
