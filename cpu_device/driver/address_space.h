// The process's unified address space: which addresses are reserved, and what backs them.
//
// Device addresses lie above all that Linux gives a process, so the host faults on them, and they
// need no host mapping that a checkpoint would have to save. Pinned, registered and managed memory
// has one address on both sides. Not thread-safe.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cpu_device/driver/backing.h"
#include "cpu_device/driver/limits.h"

namespace reprise::cpu {

struct Context;

[[nodiscard]] bool is_device_address(uint64_t address);

struct Range {
  // The call that made it, which decides the call that may end it.
  enum class Origin { kAlloc, kVariable, kMap, kHostAlloc, kHostRegister };

  uint64_t begin = 0;
  uint64_t size_bytes = 0;
  Origin origin = Origin::kAlloc;
  std::shared_ptr<Backing> backing;
  Context* context = nullptr;  // Null for kMap, which outlives contexts.
  unsigned host_flags = 0;
  std::bitset<kMaxDevices> readers;
  std::bitset<kMaxDevices> writers;

  [[nodiscard]] uint64_t end() const { return begin + size_bytes; }
};

enum class Access { kRead, kWrite };

// Consecutive addresses as host memory, kept alive. They may span several mappings.
class View {
 public:
  View() = default;
  explicit View(std::span<std::byte> host) : pieces_{host} {}

  // From `offset` to the end of the mapping that holds it.
  [[nodiscard]] std::span<std::byte> from(uint64_t offset) const;
  void append(std::span<std::byte> piece, std::shared_ptr<Backing> owner);

 private:
  std::vector<std::span<std::byte>> pieces_;
  std::vector<std::shared_ptr<Backing>> owners_;
};

void copy_bytes(const View& to, uint64_t to_offset, const View& from, uint64_t from_offset,
                uint64_t size_bytes);

class AddressSpace {
 public:
  struct Reservation {
    uint64_t begin = 0;
    uint64_t size_bytes = 0;
    bool is_virtual = false;  // Made by cuMemAddressReserve.
  };

  // At `hint` if that is free. Other addresses are not soon used again, so stale pointers fault.
  std::optional<uint64_t> reserve(uint64_t size_bytes, uint64_t alignment, uint64_t hint,
                                  bool is_virtual);
  void unreserve(uint64_t begin) { reservations_.erase(begin); }
  void unreserve_unmapped() {
    std::erase_if(reservations_, [&](const auto& entry) {
      return !overlaps(entry.first, entry.second.size_bytes);
    });
  }
  [[nodiscard]] const Reservation* reservation_at(uint64_t address) const;

  // Zeroed memory that only `device` can use, followed by a gap. Null if there is no room.
  Range* allocate(Range::Origin origin, Context* context, int device, uint64_t size_bytes,
                  uint64_t alignment = kAllocationAlignment);
  // The addresses must be unused.
  Range& add(Range range);
  void remove(uint64_t begin);
  void remove_all_of(const Context* context);

  [[nodiscard]] Range* range_at(uint64_t address);
  [[nodiscard]] bool overlaps(uint64_t begin, uint64_t size_bytes) const;
  // The ranges that cover these addresses, or none if there is a hole.
  [[nodiscard]] std::vector<Range*> covering(uint64_t begin, uint64_t size_bytes);
  // Empty if there is a hole, or a part that no device may access so.
  [[nodiscard]] std::optional<View> view(uint64_t begin, uint64_t size_bytes, Access access);
  [[nodiscard]] const std::map<uint64_t, Range>& ranges() const { return ranges_; }

 private:
  [[nodiscard]] std::optional<uint64_t> first_gap(uint64_t from, uint64_t size_bytes,
                                                  uint64_t alignment) const;

  std::map<uint64_t, Reservation> reservations_;
  std::map<uint64_t, Range> ranges_;
  uint64_t next_ = 0;
};

}  // namespace reprise::cpu
