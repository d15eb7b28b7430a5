// The agent's context on one device, and the resources that it owns there. Any thread may use them.
#pragma once

#include <memory>
#include <vector>

#include "common/base/fd.h"
#include "common/device/driver.h"
#include "common/protocol/image.h"

namespace reprise {

class Device {
 public:
  // `driver` is initialised, and outlives the result.
  static Result<std::unique_ptr<Device>> open(const Driver& driver, int ordinal);
  Device(const Driver& driver, CUdevice device) : driver_(driver), device_(device) {}
  Device(const Device&) = delete;
  ~Device();

  // Makes the context current on this thread, and returns the driver to call in it.
  [[nodiscard]] const Driver& enter() const;
  Status check(CUresult result, std::string_view what) const;
  // Of memory that another process can import.
  [[nodiscard]] const CUmemAllocationProp& shareable() const { return shareable_; }
  // Made at first use. For one thread at a time.
  [[nodiscard]] Result<CUstream> copy_stream(size_t index) const;

 private:
  const Driver& driver_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  CUmemAllocationProp shareable_{};
  mutable std::vector<CUstream> copy_streams_;
};

struct Unpin {
  const Device* device = nullptr;
  void operator()(std::byte* bytes) const { device->enter().cuMemFreeHost(bytes); }
};
using PinnedBytes = std::unique_ptr<std::byte, Unpin>;

// Host memory that every device can copy to at full speed.
Result<PinnedBytes> pin(const Device& device, size_t size_bytes);

// A slab, mapped in the agent. Its memory lasts until this and every importer have let go.
class MappedSlab {
 public:
  static Result<std::shared_ptr<MappedSlab>> create(const Device& device, const msg::Slab& slab);
  MappedSlab(const Device& device, const msg::Slab& slab) : device_(device), slab_(slab) {}
  MappedSlab(const MappedSlab&) = delete;
  ~MappedSlab();

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const msg::Slab& slab() const { return slab_; }
  [[nodiscard]] CUdeviceptr address() const { return address_; }
  [[nodiscard]] Result<Fd> share() const;

 private:
  Status allocate();

  const Device& device_;
  msg::Slab slab_;
  std::optional<CUmemGenericAllocationHandle> handle_;
  CUdeviceptr address_ = 0;
  bool mapped_ = false;
};

}  // namespace reprise
