// Finds a job's steps in the sequence of its launches, in time linear in its length.
//
// A step is the run of launches whose immediate repeats cover most of the sequence. Launches are
// alike if they have the same kernel and sizes or, where sizes keep changing, the same kernel.
#pragma once

#include <vector>

#include "common/protocol/trace.h"

namespace reprise::profile {

struct LaunchKey {
  uint64_t kernel = 0;
  uint32_t shape = 0;
  bool follows = true;  // False if launches that were not recorded may have come before it.

  static LaunchKey of(const msg::Span& launch, const msg::Span* before) {
    return {launch.name, launch.shape, before != nullptr && before->number + 1 == launch.number};
  }
};

struct Steps {
  size_t length = 0;           // 0 if nothing repeats.
  std::vector<size_t> starts;  // Of each whole step, in order.
};

// A cycle has no first launch of its own. It is that of `known`, a step found before, if this is
// the same cycle, and otherwise the one at which the repeats first begin.
[[nodiscard]] Steps find_steps(std::span<const LaunchKey> launches,
                               std::span<const msg::StepPosition> known = {});

}  // namespace reprise::profile
