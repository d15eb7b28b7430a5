// Keeps the time for which a tree is frozen or gone off its clocks. It belongs to the tree's init.
//
// The interceptor subtracts every pause, by the record of common/base/job_clock.h. Beneath that, a
// restored tree gets a time namespace that goes on from the dump. So the kernel's clocks never go
// back, even after a reboot, and a wait that is under way can end early but never late.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "common/base/job_clock.h"
#include "common/base/result.h"

namespace reprise {

class TreeClocks {
 public:
  // Call it first, in the tree's own mount namespace. The record lasts as long as the process.
  Status publish();

  // From a stop until the next start, a thread of the tree that reads its clock waits. Either does
  // nothing when repeated.
  void stop();
  void start();

  // Notes the stopped clocks in `image_dir`. The tree must be frozen.
  [[nodiscard]] Status save(const std::string& image_dir) const;
  // Leaves them stopped where they were saved, for the caller's children from now on.
  Status load(const std::string& image_dir);

 private:
  [[nodiscard]] int64_t kernel_nanoseconds(size_t kind) const;

  JobClock* record_ = nullptr;
  // How far the kernel's clocks in the tree are ahead of the caller's own.
  std::array<int64_t, JobClock::kIds.size()> lead_nanoseconds_{};
};

}  // namespace reprise
