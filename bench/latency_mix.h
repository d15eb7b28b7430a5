// The launches whose verdicts bench/latency.cc times: the example's kernels and those that the
// analysis is tested on, each with any sizes.
#pragma once

#include <string>
#include <vector>

#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"

namespace reprise::bench {

struct Sizes {
  int64_t m, n, k;
};

struct Call {
  struct Argument {
    Argument(int64_t number, bool buffer = false) : value(number), is_buffer(buffer) {}
    int64_t value;  // For a buffer, its size in bytes.
    bool is_buffer;
  };
  LaunchShape shape;
  std::vector<Argument> arguments;
};

struct MixedKernel {
  std::string name;
  KernelSummary summary;
  std::vector<uint64_t> offsets;  // Of its arguments.
  size_t call = 0;                // An index into what calls_with() gives.
};

Result<std::vector<MixedKernel>> kernel_mix();
std::vector<Call> calls_with(Sizes sizes);

}  // namespace reprise::bench
