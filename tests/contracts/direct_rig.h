// Leads calls through the contracts' handlers to a library, with no interceptor and no driver.
#pragma once

#include <optional>

#include "interceptor/contracts/call.h"
#include "tests/contracts/rig.h"
#include "tests/soundness/memory.h"

namespace reprise::contract_tests {

// One at a time.
class DirectRig : public Rig {
 public:
  // Functions are looked up in these, in order. Without a device, those that compute are not made.
  DirectRig(std::vector<void*> libraries, bool has_device);
  ~DirectRig() override;
  [[nodiscard]] static DirectRig& current();

  void* buffer(size_t size_bytes) override;
  void* buffer_of(const void* contents, size_t size_bytes) override;
  void* function(const std::string& symbol) override;
  [[nodiscard]] bool has_device() const override { return has_device_; }
  [[nodiscard]] void* real(const char* symbol) const;

  soundness::Memory memory;
  // Of the last call that had a contract.
  const char* symbol = nullptr;
  std::optional<Contract> contract;

 private:
  std::vector<void*> libraries_;
  bool has_device_;
  uint64_t next_address_ = uint64_t{1} << 40;
};

inline DeviceRange range_of(const void* start, size_t size_bytes) {
  const DeviceAddress begin{reinterpret_cast<uintptr_t>(start)};
  return {begin, begin + size_bytes};
}

}  // namespace reprise::contract_tests
