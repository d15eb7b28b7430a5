// The memory that tensor maps describe. A map is opaque, so it is known only by its bytes being
// those that the driver once encoded.
//
// At least the kRemembered maps that were last encoded or used are known, and at most twice as
// many. They are plain host memory, so a snapshot keeps them. Not thread-safe.
#pragma once

#include <cuda.h>

#include <array>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "common/base/types.h"

namespace reprise::interceptor {

// Laid out as the two words of KernelSummary::TensorMap.
struct Tensor {
  DeviceAddress begin{};
  uint64_t span_bytes = 0;  // 0 if there is no telling.
};

// No copy through a map with these arguments touches a byte beyond this many from its address.
// `strides` has one element fewer than `sizes`.
[[nodiscard]] uint64_t span_of(CUtensorMapDataType type, std::span<const cuuint64_t> sizes,
                               const cuuint64_t* strides, CUtensorMapInterleave interleave);

class TensorMaps {
 public:
  static constexpr size_t kRemembered = 16'384;

  void note(const CUtensorMap& map, Tensor tensor);
  // Of the map at that offset in `bytes`, if there is room for one, and it is known.
  [[nodiscard]] std::optional<Tensor> find(ByteView bytes, size_t offset = 0);

 private:
  using Key = std::array<std::byte, sizeof(CUtensorMap)>;
  struct Hasher {
    size_t operator()(const Key& key) const { return std::hash<std::string_view>()(text_of(key)); }
  };

  void remember(const Key& key, Tensor tensor);
  std::optional<Tensor> recall(const Key& key);

  std::unordered_map<Key, Tensor, Hasher> recent_;
  std::unordered_map<Key, Tensor, Hasher> older_;
  // The first word of each of those. Most bytes that are looked up are no map, and this says so.
  std::unordered_set<uint64_t> recent_starts_;
  std::unordered_set<uint64_t> older_starts_;
};

}  // namespace reprise::interceptor
