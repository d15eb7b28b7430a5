// Reads the launches that the CPU device recorded. cpu_device/driver/recording.h has the format.
#pragma once

#include <string>
#include <vector>

#include "analysis/footprint/launch_shape.h"
#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::bench {

struct RecordedRange {
  bool is_allocation = false;  // Otherwise it is a module variable or mapped host memory.
  DeviceRange range;
  std::string contents_path;
  std::string name;  // Empty unless it is a variable of the kernel's own module.
};

struct RecordedLaunch {
  size_t number = 0;  // Among all the program's launches, from 0.
  std::string ptx_path;
  std::string kernel;  // Mangled.
  LaunchShape shape;
  uint32_t dynamic_shared_bytes = 0;
  bool is_cooperative = false;
  Bytes arguments;  // Packed.
  std::vector<RecordedRange> ranges;
};

// Without those that were skipped.
Result<std::vector<RecordedLaunch>> read_launches(const std::string& folder);

}  // namespace reprise::bench
