// Reads what a verdict needs of the launches that `bench/precision.py record` kept.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/footprint/allocation_map.h"
#include "analysis/footprint/kernel_summary.h"
#include "analysis/footprint/launch_shape.h"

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

Result<Recording> read_recording(const std::string& folder);

}  // namespace reprise::bench
