// A seeded series of launches of one generated kernel, each with its memory.
//
// Buffers are fitted to what the launch touches, so that they coincide, abut, interleave, overlap
// by an element or fall an element short. Many launches differ from an earlier one in a single
// thing, which is what a cache of judgements could get wrong.
#pragma once

#include "tests/soundness/arguments.h"

namespace reprise::soundness {

struct Trial {
  KernelLaunch launch;
  Memory memory;
  Features features;
};

class LaunchSeries {
 public:
  LaunchSeries(Dice& dice, const Subject& subject, const GeneratedKernel& kernel)
      : dice_(dice), subject_(subject), kernel_(kernel), pointers_(pointers_of(kernel)) {}

  // Null if the launch that was drawn does not end. Valid until the next call.
  const Trial* next();

 private:
  std::optional<Trial> fit(KernelLaunch launch);
  Trial vary(Trial trial);
  int64_t distance_between(Extent first, Extent second);
  void allocate(const ByteSet& touched, Trial& trial);
  void allocate_cluster(DeviceRange cluster, Trial& trial);

  Dice& dice_;
  const Subject& subject_;
  const GeneratedKernel& kernel_;
  std::vector<Parameter> pointers_;
  std::vector<Trial> earlier_;
};

}  // namespace reprise::soundness
