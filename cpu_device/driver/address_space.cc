#include "cpu_device/driver/address_space.h"

#include <algorithm>
#include <cstring>

namespace reprise::cpu {
namespace {

constexpr uint64_t kWindowBegin = 0x9000'0000'0000;
constexpr uint64_t kWindowEnd = 0xf000'0000'0000;

// The first entry of `map` that ends after `address`.
template <typename Map>
auto first_ending_after(Map& map, uint64_t address) {
  auto entry = map.upper_bound(address);
  if (entry == map.begin()) return entry;
  const auto before = std::prev(entry);
  return address - before->first < before->second.size_bytes ? before : entry;
}

template <typename Map>
auto* entry_at(Map& map, uint64_t address) {
  const auto entry = first_ending_after(map, address);
  return entry != map.end() && entry->first <= address ? &entry->second : nullptr;
}

}  // namespace

bool is_device_address(uint64_t address) { return address >= kWindowBegin && address < kWindowEnd; }

std::span<std::byte> View::from(uint64_t offset) const {
  for (const std::span<std::byte> piece : pieces_) {
    if (offset < piece.size()) return piece.subspan(offset);
    offset -= piece.size();
  }
  check_failed("the offset lies in the view", __FILE__, __LINE__);
}

void View::append(std::span<std::byte> piece, std::shared_ptr<Backing> owner) {
  pieces_.push_back(piece);
  owners_.push_back(std::move(owner));
}

void copy_bytes(const View& to, uint64_t to_offset, const View& from, uint64_t from_offset,
                uint64_t size_bytes) {
  for (uint64_t done = 0; done < size_bytes;) {
    const std::span<std::byte> target = to.from(to_offset + done);
    const std::span<std::byte> source = from.from(from_offset + done);
    const uint64_t step = std::min({size_bytes - done, target.size(), source.size()});
    std::memmove(target.data(), source.data(), step);
    done += step;
  }
}

std::optional<uint64_t> AddressSpace::first_gap(uint64_t from, uint64_t size_bytes,
                                                uint64_t alignment) const {
  uint64_t begin = round_up(std::max(from, kWindowBegin), alignment);
  for (auto next = first_ending_after(reservations_, begin);
       next != reservations_.end() && next->first < begin + size_bytes; ++next) {
    begin = round_up(next->first + next->second.size_bytes, alignment);
  }
  if (begin + size_bytes > kWindowEnd) return std::nullopt;
  return begin;
}

std::optional<uint64_t> AddressSpace::reserve(uint64_t size_bytes, uint64_t alignment,
                                              uint64_t hint, bool is_virtual) {
  if (size_bytes > kWindowEnd || alignment > kWindowEnd) return std::nullopt;
  std::optional<uint64_t> begin = hint;
  if (!is_device_address(hint) || first_gap(hint, size_bytes, alignment) != hint) {
    begin = first_gap(next_, size_bytes, alignment);
    if (!begin) begin = first_gap(kWindowBegin, size_bytes, alignment);
    if (!begin) return std::nullopt;
    next_ = *begin + size_bytes;
  }
  reservations_[*begin] = {*begin, size_bytes, is_virtual};
  return begin;
}

const AddressSpace::Reservation* AddressSpace::reservation_at(uint64_t address) const {
  return entry_at(reservations_, address);
}

Range* AddressSpace::allocate(Range::Origin origin, Context* context, int device,
                              uint64_t size_bytes, uint64_t alignment) {
  Range range{.size_bytes = size_bytes, .origin = origin, .context = context};
  range.backing = Backing::allocate(Backing::Kind::kDevice, device, size_bytes);
  if (!range.backing) return nullptr;
  const auto begin = reserve(size_bytes + kAllocationAlignment, alignment, 0, false);
  if (!begin) return nullptr;
  range.begin = *begin;
  range.writers = range.readers.set(device);
  return &add(std::move(range));
}

Range& AddressSpace::add(Range range) {
  REPRISE_CHECK(!overlaps(range.begin, range.size_bytes));
  const uint64_t begin = range.begin;
  return ranges_[begin] = std::move(range);
}

void AddressSpace::remove(uint64_t begin) {
  ranges_.erase(begin);
  const Reservation* reservation = reservation_at(begin);
  if (reservation != nullptr && !reservation->is_virtual) unreserve(begin);
}

void AddressSpace::remove_all_of(const Context* context) {
  for (auto next = ranges_.begin(); next != ranges_.end();) {
    const Range& range = (next++)->second;
    if (range.context == context) remove(range.begin);
  }
}

Range* AddressSpace::range_at(uint64_t address) { return entry_at(ranges_, address); }

bool AddressSpace::overlaps(uint64_t begin, uint64_t size_bytes) const {
  const auto entry = first_ending_after(ranges_, begin);
  return entry != ranges_.end() && (entry->first <= begin || entry->first - begin < size_bytes);
}

std::vector<Range*> AddressSpace::covering(uint64_t begin, uint64_t size_bytes) {
  std::vector<Range*> found;
  for (uint64_t address = begin; address - begin < size_bytes; address = found.back()->end()) {
    Range* range = range_at(address);
    if (range == nullptr) return {};
    found.push_back(range);
  }
  return found;
}

std::optional<View> AddressSpace::view(uint64_t begin, uint64_t size_bytes, Access access) {
  const std::vector<Range*> ranges = covering(begin, size_bytes);
  if (ranges.empty()) return std::nullopt;
  View view;
  for (const Range* range : ranges) {
    if ((access == Access::kWrite ? range->writers : range->readers).none()) return std::nullopt;
    const uint64_t skipped = begin > range->begin ? begin - range->begin : 0;
    view.append(range->backing->bytes().subspan(skipped, range->size_bytes - skipped),
                range->backing);
  }
  return view;
}

}  // namespace reprise::cpu
