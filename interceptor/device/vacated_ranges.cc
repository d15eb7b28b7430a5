#include "interceptor/device/vacated_ranges.h"

#include <sys/mman.h>

#include <cstdlib>
#include <sstream>

#include "common/base/files.h"

namespace reprise::interceptor {

Status VacatedRanges::survey() {
  ranges_.clear();
  std::istringstream lines(REPRISE_TRY(read_file("/proc/self/maps")));
  // A line is "BEGIN-END ACCESS OFFSET DEVICE INODE PATH".
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" /dev/") == std::string::npos) continue;
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
    ranges_.push_back(
        {reinterpret_cast<void*>(begin), std::strtoull(rest + 1, nullptr, 16) - begin});
  }
  return {};
}

// A range that is still mapped cannot be taken, and needs no holding.
void VacatedRanges::hold() {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  for (Range& range : ranges_) {
    range.held = mmap(range.start, range.size_bytes, PROT_NONE, kFlags, -1, 0) == range.start;
  }
}

void VacatedRanges::give_back() {
  for (Range& range : ranges_) {
    if (std::exchange(range.held, false)) munmap(range.start, range.size_bytes);
  }
}

}  // namespace reprise::interceptor
