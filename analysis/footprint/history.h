// A rank's latest operations, in issue order, and the recipes that can be made of them.
//
// Guarantee: let memory be as it was after the operations, but for a recipe's chunks, which hold
// anything. Running the recipe then gives those chunks their bytes. It reads no byte that differs
// from what its operation read the first time, but may spoil other bytes in the allocations.
//
// Every write to device memory must be told. Not thread-safe.
#pragma once

#include <span>
#include <vector>

#include "analysis/footprint/footprint.h"
#include "analysis/footprint/range_set.h"

namespace reprise {

struct Recipe {
  std::vector<size_t> operations;   // In order.
  std::vector<DeviceRange> chunks;  // By address.
};

class History {
 public:
  enum class Use : uint8_t { kRead, kMayWrite, kMustWrite };
  struct Access {
    DeviceRange range;
    Use use;
  };

  // An operation is `repeatable` if it can be run again, and equal inputs give equal bits. Only
  // then do its reads and certain writes matter.
  void begin_operation(bool repeatable) { operations_.push_back({accesses_.size(), repeatable}); }
  void add(Access access) { accesses_.push_back(access); }
  // Both of those, for a bounded footprint.
  void add_operation(const Footprint& footprint, bool repeatable);
  // As after an operation that may have written anything.
  void clear() { forget_oldest(size()); }
  void forget_oldest(size_t count);

  [[nodiscard]] size_t size() const { return operations_.size(); }
  [[nodiscard]] std::span<const Access> accesses_of(size_t operation) const;
  // Of memory as it is now. `allocations` are by address, and each is cut into chunks from its
  // start.
  [[nodiscard]] Recipe recipe(std::span<const DeviceRange> allocations, uint64_t chunk_bytes) const;

 private:
  struct Operation {
    size_t first_access;
    bool repeatable;
  };

  std::vector<Operation> operations_;
  std::vector<Access> accesses_;
};

}  // namespace reprise
