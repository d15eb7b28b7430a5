// What our NCCL needs from our driver beyond the documented API. NVIDIA's NCCL runs kernels; ours
// runs host code in a stream's order, which must be able to reach device memory and to fail.
#pragma once

#include <functional>
#include <span>

#include "common/base/types.h"
#include "cpu_device/shared/headers.h"

namespace reprise::cpu {

class DriverLink {
 public:
  // An error that it returns is sticky. It runs exactly once, even after a sticky error.
  using Work = std::function<CUresult()>;

  // Runs `work` after what is now in `streams`, and before what comes later.
  virtual CUresult enqueue(CUcontext context, std::span<const CUstream> streams, Work work) = 0;

  // For use inside Work.
  virtual CUresult read(DeviceAddress from, std::span<std::byte> to) = 0;
  virtual CUresult write(DeviceAddress to, ByteView from) = 0;
  [[nodiscard]] virtual bool faulted() const = 0;

  // A process checkpoint fails while the sum of these changes is not zero.
  virtual void count_communicators(int change) = 0;

 protected:
  ~DriverLink() = default;
};

// The driver exports a function of this name and type.
constexpr const char* kDriverLinkSymbol = "reprise_cpu_device_link";
using GetDriverLink = DriverLink* (*)();

}  // namespace reprise::cpu
