// The device memory that Reprise manages, as disjoint allocations. Not thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "common/base/types.h"

namespace reprise {

class AllocationMap {
 public:
  // Replaces any allocation that it overlaps. An empty range is ignored.
  void add(DeviceRange allocation);
  // Does nothing unless an allocation starts at `begin`.
  void remove(DeviceAddress begin);
  [[nodiscard]] std::optional<DeviceRange> find(DeviceAddress address) const;

  // Two maps of one process with the same generation hold the same allocations.
  [[nodiscard]] uint64_t generation() const { return generation_; }

 private:
  std::vector<DeviceRange> allocations_;  // Sorted.
  uint64_t generation_ = 0;
};

}  // namespace reprise
