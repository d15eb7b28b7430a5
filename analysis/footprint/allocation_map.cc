#include "analysis/footprint/allocation_map.h"

#include <algorithm>
#include <atomic>

namespace reprise {
namespace {

uint64_t next_generation() {
  static constinit std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

auto first_ending_after(const std::vector<DeviceRange>& ranges, DeviceAddress address) {
  return std::partition_point(ranges.begin(), ranges.end(),
                              [&](const DeviceRange& range) { return range.end <= address; });
}

}  // namespace

void AllocationMap::add(DeviceRange allocation) {
  if (allocation.end <= allocation.begin) return;
  const auto first = first_ending_after(allocations_, allocation.begin);
  auto last = first;
  while (last != allocations_.end() && last->begin < allocation.end) ++last;
  allocations_.insert(allocations_.erase(first, last), allocation);
  generation_ = next_generation();
}

void AllocationMap::remove(DeviceAddress begin) {
  const auto found = first_ending_after(allocations_, begin);
  if (found == allocations_.end() || found->begin != begin) return;
  allocations_.erase(found);
  generation_ = next_generation();
}

std::optional<DeviceRange> AllocationMap::find(DeviceAddress address) const {
  const auto found = first_ending_after(allocations_, address);
  if (found == allocations_.end() || address < found->begin) return std::nullopt;
  return *found;
}

}  // namespace reprise
