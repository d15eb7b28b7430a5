// Reads the launches that the CPU device recorded. cpu_device/driver/recording.h has the format.
#pragma once

#include <string>
#include <vector>

#include "tests/soundness/subject.h"

namespace reprise::soundness {

struct RecordedRange {
  bool is_allocation = false;  // Otherwise it is a module variable or mapped host memory.
  DeviceRange range;
  std::string contents_path;
  std::string name;  // Of a variable of the kernel's own module.
};

struct RecordedLaunch {
  size_t number = 0;  // Among all the program's launches, from 0.
  std::string ptx_path;
  KernelLaunch launch;
  std::vector<RecordedRange> ranges;
};

// Without those that were skipped.
Result<std::vector<RecordedLaunch>> read_recording(const std::string& folder);

enum class Contents { kRecorded, kZeros };

Result<Memory> memory_of(const RecordedLaunch& launch, Contents contents);

// The launch's module, with its variables where they were.
Result<Subject> subject_of(const RecordedLaunch& launch);

}  // namespace reprise::soundness
