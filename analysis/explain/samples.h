// What the launch evaluator makes of a few made-up launches, in which each pointer has a large
// allocation to itself. A derived claim that one of them belies is not printed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"

namespace reprise::explain {

struct Sample {
  // Bytes from a pointer.
  struct Hull {
    int64_t begin = 0;
    int64_t end = 0;
  };
  LaunchShape shape;
  Bytes arguments;
  Verdict verdict = Verdict::kUnknown;
  std::string reason;
  // For each of the summary's pointers.
  std::vector<std::optional<Hull>> read;
  std::vector<std::optional<Hull>> written;
};

// Always the same for one summary.
[[nodiscard]] std::vector<Sample> sample_launches(const KernelSummary& summary);

}  // namespace reprise::explain
