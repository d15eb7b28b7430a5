// The application's managed memory. No driver can checkpoint the real kind, so it is pinned host
// memory that every device reaches at the host's address, and is saved with the process.
//
// That differs from migrating pages in one result: over PCIe, a device's atomic operation is not
// atomic for the host or for another device. Launches that might need it to be are refused.
#pragma once

#include <map>
#include <optional>

#include "interceptor/device/kernels.h"

namespace reprise::interceptor {

class ManagedMemory {
 public:
  struct Block {
    CUdeviceptr start;
    size_t size_bytes;
    CUcontext context;
  };

  // In the current context.
  CUresult allocate(CUdeviceptr& address, size_t size_bytes);
  // `start` begins a block that the device no longer uses.
  CUresult free(CUdeviceptr start);
  // The context has been destroyed, and with it what was allocated there.
  void forget(CUcontext context);

  [[nodiscard]] bool any() const { return !blocks_.empty(); }
  [[nodiscard]] std::optional<Block> find(CUdeviceptr address) const;

  // These end the job, unless the launch may run beside the blocks that are alive. While any is,
  // the kernel's summary must have been waited for.
  void admit(const Kernel& kernel, ByteView arguments) const;
  void admit_graph() const;

 private:
  std::map<CUdeviceptr, Block> blocks_;
};

}  // namespace reprise::interceptor
