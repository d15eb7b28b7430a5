#include "analysis/footprint/allocation_map.h"

#include <algorithm>
#include <atomic>

namespace reprise {
namespace {

uint64_t next_generation() {
  static constinit std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

void AllocationMap::add(DeviceRange allocation, DeviceRange surroundings) {
  if (allocation.end <= allocation.begin) return;
  const auto first = std::partition_point(
      entries_.begin(), entries_.end(),
      [&](const Entry& entry) { return entry.allocation.end <= allocation.begin; });
  auto last = first;
  while (last != entries_.end() && last->allocation.begin < allocation.end) ++last;
  surroundings = {std::min(surroundings.begin, allocation.begin),
                  std::max(surroundings.end, allocation.end)};
  entries_.insert(entries_.erase(first, last), {allocation, surroundings});
  generation_ = next_generation();
}

void AllocationMap::remove(DeviceAddress begin) {
  const Entry* found = entry_at(begin);
  if (found == nullptr || found->allocation.begin != begin) return;
  entries_.erase(entries_.begin() + (found - entries_.data()));
  generation_ = next_generation();
}

std::optional<DeviceRange> AllocationMap::find(DeviceAddress address) const {
  const Entry* found = entry_at(address);
  return found != nullptr ? std::optional(found->allocation) : std::nullopt;
}

}  // namespace reprise
