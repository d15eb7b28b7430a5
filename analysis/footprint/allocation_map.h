// The device memory that Reprise manages, as disjoint allocations. Not thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "common/base/types.h"

namespace reprise {

class AllocationMap {
 public:
  struct Entry {
    DeviceRange allocation;
    // Holds the allocation. It is device memory with no other address, and changes only by
    // operations on the device, so a read that strays into it is as harmless as any other.
    DeviceRange surroundings;
  };

  // Replaces any allocation that it overlaps. An empty range is ignored.
  void add(DeviceRange allocation) { add(allocation, allocation); }
  void add(DeviceRange allocation, DeviceRange surroundings);
  // Does nothing unless an allocation starts at `begin`.
  void remove(DeviceAddress begin);
  [[nodiscard]] std::optional<DeviceRange> find(DeviceAddress address) const;

  // By address.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  // Null if no allocation holds the address. Valid until the map changes.
  [[nodiscard]] const Entry* entry_at(DeviceAddress address) const {
    if (entries_.empty()) return nullptr;
    // Without a branch, which a new pointer would mispredict at every other step.
    const Entry* first = entries_.data();
    for (size_t count = entries_.size(); count > 1; count -= count / 2) {
      first += first[count / 2].allocation.begin <= address ? count / 2 : 0;
    }
    return first->allocation.begin <= address && address < first->allocation.end ? first : nullptr;
  }

  // Two maps of one process with the same generation hold the same allocations.
  [[nodiscard]] uint64_t generation() const { return generation_; }

 private:
  std::vector<Entry> entries_;  // Sorted.
  uint64_t generation_ = 0;
};

}  // namespace reprise
