// Reads what a verdict needs of the launches that `bench/precision.py record` kept.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/footprint/allocation_map.h"
#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"
#include "bench/compiled_ptx.h"

namespace reprise::bench {

struct Recording {
  struct Kernel {
    std::string name;
    KernelSummary summary;
    std::map<std::string, DeviceRange> variables;
  };
  struct Launch {
    size_t kernel = 0;
    LaunchShape shape;
    Bytes arguments;
    std::vector<DeviceRange> allocations;
  };

  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
};

// With a target, summaries are of the machine code for it, and ptxas must accept all the PTX.
Result<Recording> read_recording(const std::string& folder, std::optional<Target> target = {});

}  // namespace reprise::bench
