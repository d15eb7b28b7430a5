// This device's tensor maps, and the tiled copies through them.
//
// A map is as opaque as a GPU's: no word of it is an address, and one that is not as the driver
// encoded it traps.
#pragma once

#include <array>
#include <optional>

#include "cpu_device/exec/code.h"

namespace reprise::exec {

constexpr size_t kMaxTensorRank = 5;

struct TensorMap {
  using Encoded = std::array<uint64_t, 16>;

  uint64_t address = 0;
  uint64_t spare = 0;  // Programs may change it, as they do one bit of NVIDIA's.
  std::array<uint64_t, kMaxTensorRank> sizes{};
  std::array<uint64_t, kMaxTensorRank> strides_bytes{};  // The first is the size of an element.
  std::array<uint16_t, kMaxTensorRank> box{};
  uint16_t rank = 0;
  // Copies run only through tiled maps with no interleave, swizzle, element stride or NaN fill.
  uint32_t is_plain = 0;

  [[nodiscard]] Encoded encode() const;
  static std::optional<TensorMap> decode(const Encoded& encoded);
};

// sources[0] is the map's generic address. The others hold, in 32 bits each, five coordinates and
// the box's address in shared memory. `immediate` is the rank, and the result is the box's size.
bool run_tensor_load(const Op& op, Warp& warp, Mask lanes);
bool run_tensor_store(const Op& op, Warp& warp, Mask lanes);

}  // namespace reprise::exec
