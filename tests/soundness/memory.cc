#include "tests/soundness/memory.h"

#include <cstring>

namespace reprise::soundness {

void Memory::map(DeviceAddress begin, Bytes contents) {
  if (contents.empty()) return;
  const auto next = mappings_.lower_bound(begin);
  REPRISE_CHECK(!find(begin) &&
                (next == mappings_.end() || begin + contents.size() <= next->first));
  mappings_.emplace(begin, std::move(contents));
}

void Memory::declare(DeviceRange allocation) {
  if (allocation.size_bytes() == 0) return;
  const std::optional<exec::MappedRange> mapping = find(allocation.begin);
  REPRISE_CHECK(mapping && allocation.end <= mapping->begin + mapping->size_bytes);
  allocations_.add(allocation, {mapping->begin, mapping->begin + mapping->size_bytes});
}

void Memory::add_allocation(DeviceAddress begin, Bytes contents) {
  const DeviceRange range{begin, begin + contents.size()};
  map(begin, std::move(contents));
  declare(range);
}

std::vector<DeviceRange> Memory::mappings() const {
  std::vector<DeviceRange> ranges;
  ranges.reserve(mappings_.size());
  for (const auto& [begin, contents] : mappings_)
    ranges.push_back({begin, begin + contents.size()});
  return ranges;
}

std::span<std::byte> Memory::bytes(DeviceRange range) {
  if (range.size_bytes() == 0) return {};
  const std::optional<exec::MappedRange> mapping = find(range.begin);
  REPRISE_CHECK(mapping && range.end <= mapping->begin + mapping->size_bytes);
  return {mapping->host + (raw(range.begin) - raw(mapping->begin)), range.size_bytes()};
}

ByteSet Memory::differences(const Memory& other) const {
  ByteSet set;
  for (const auto& [begin, ours] : mappings_) {
    const Bytes& theirs = other.mappings_.at(begin);
    REPRISE_CHECK(ours.size() == theirs.size());
    if (std::memcmp(ours.data(), theirs.data(), ours.size()) == 0) continue;
    for (size_t i = 0; i < ours.size(); ++i) {
      if (ours[i] == theirs[i]) continue;
      if (set.empty() || set.back().end != begin + i) set.push_back({begin + i});
      set.back().end = begin + (i + 1);
    }
  }
  return set;
}

std::optional<exec::MappedRange> Memory::find(DeviceAddress address) const {
  auto mapping = mappings_.upper_bound(address);
  if (mapping == mappings_.begin()) return std::nullopt;
  auto& [begin, contents] = *--mapping;
  if (raw(address) - raw(begin) >= contents.size()) return std::nullopt;
  return exec::MappedRange{begin, contents.size(), contents.data()};
}

}  // namespace reprise::soundness
