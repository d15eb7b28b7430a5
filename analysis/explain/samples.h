// What the launch evaluator makes of a few made-up launches, in which each pointer has a large
// allocation to itself. A derived claim that one of them belies is not printed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"

namespace reprise::explain {

constexpr size_t kSamples = 16;
// On each side of a pointer. An offset that only 32 bits confine does not fit.
constexpr int64_t kRoomBytes = kGiB;

struct Launch {
  LaunchShape shape;
  Bytes arguments;
};

struct Sample : Launch {
  // Bytes from a pointer.
  struct Hull {
    int64_t begin = 0;
    int64_t end = 0;
  };
  Verdict verdict = Verdict::kUnknown;
  std::string reason;
  // For each of the summary's pointers.
  std::vector<std::optional<Hull>> read;
  std::vector<std::optional<Hull>> written;
};

// Always the same for one summary. The first kSamples have modest sizes. The others, with very
// small and large ones, are for kernels to which none of those makes sense.
[[nodiscard]] std::vector<Launch> made_up_launches(const KernelSummary& summary);

// The first kSamples of those, judged.
[[nodiscard]] std::vector<Sample> sample_launches(const KernelSummary& summary);

}  // namespace reprise::explain
