// Device memory as a value: a copy is a snapshot.
#pragma once

#include <map>

#include "analysis/footprint/allocation_map.h"
#include "cpu_device/exec/program.h"
#include "tests/soundness/byte_set.h"

namespace reprise::soundness {

class Memory final : public exec::DeviceMemory {
 public:
  // Memory that kernels can reach and that is no allocation, such as a module variable or mapped
  // host memory. Mappings must not overlap.
  void map(DeviceAddress begin, Bytes contents);
  // Makes part of a mapping an allocation. The mapping is its surroundings.
  void declare(DeviceRange allocation);
  // Both, for an allocation that fills its mapping.
  void add_allocation(DeviceAddress begin, Bytes contents);

  [[nodiscard]] const AllocationMap& allocations() const { return allocations_; }
  [[nodiscard]] std::vector<DeviceRange> mappings() const;
  // The range must lie in one mapping.
  [[nodiscard]] std::span<std::byte> bytes(DeviceRange range);
  // Where a memory with the same mappings holds other bytes.
  [[nodiscard]] ByteSet differences(const Memory& other) const;

  [[nodiscard]] std::optional<exec::MappedRange> find(DeviceAddress address) const override;

 private:
  // Mutable because the executor writes through a constant DeviceMemory.
  mutable std::map<DeviceAddress, Bytes> mappings_;
  AllocationMap allocations_;
};

}  // namespace reprise::soundness
