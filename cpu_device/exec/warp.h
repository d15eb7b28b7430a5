// The state of a running launch: what its warps share, and what each has of its own.
#pragma once

#include <array>
#include <bit>
#include <string_view>
#include <vector>

#include "cpu_device/exec/code.h"
#include "cpu_device/exec/program.h"

namespace reprise::exec {

template <typename T>
using PerLane = std::array<T, kLanes>;

// A table, because loops that shift by the lane do not vectorise on every host.
inline constexpr PerLane<Mask> kLaneBit = [] {
  PerLane<Mask> bits{};
  for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

// `for (unsigned lane : LanesOf{mask})`, lowest first.
struct LanesOf {
  Mask rest;

  [[nodiscard]] LanesOf begin() const { return *this; }
  [[nodiscard]] static LanesOf end() { return {0}; }
  unsigned operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LanesOf&) const = default;
};

// Also holds the state of the current block, so a cooperative launch has one for each block.
struct Grid {
  const Code& code;
  const Kernel& kernel;
  const Launch& launch;
  const DeviceMemory& memory;
  std::array<uint32_t, 3> block_index{};
  std::array<std::vector<uint32_t>, 3> thread_index;  // By axis, then by thread of the block.
  Bytes shared;
  Bytes arguments;
  std::vector<MappedRange> caches;  // The last range that each memory operation used.
  std::array<MappedRange, 16> recent_ranges{};
  unsigned lookups = 0;
  uint64_t clock = 0;  // Advances when it is read, so that launches stay repeatable.
  Outcome outcome;
};

struct Activation {
  const Callee* callee = nullptr;
  const Frame* site = nullptr;
  uint32_t return_pc = 0;
  std::vector<uint64_t> saved_registers;  // Empty unless the call is recursive.
};

// The lanes that have met at a warp-wide operation, what each brought and what each takes away.
struct Meeting {
  Mask lanes = 0;
  PerLane<uint64_t> value{};
  PerLane<uint32_t> source_lane{};
  PerLane<uint32_t> result{};
};

struct Warp {
  explicit Warp(Grid& owner);

  template <typename T>
  [[nodiscard]] T* lanes(Slot slot) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(registers.data()) + slot.offset);
  }
  [[nodiscard]] uint64_t get(Slot slot, unsigned lane) {
    return slot.wide ? lanes<uint64_t>(slot)[lane] : lanes<uint32_t>(slot)[lane];
  }
  void set(Slot slot, unsigned lane, uint64_t value) {
    if (slot.wide) {
      lanes<uint64_t>(slot)[lane] = value;
    } else {
      lanes<uint32_t>(slot)[lane] = static_cast<uint32_t>(value);
    }
  }
  // Copies the `chosen` lanes of `scratch` to `slot`.
  void keep_scratch(Slot slot, Mask chosen);

  [[nodiscard]] Mask runnable() const { return live & ~at_meeting & ~at_barrier; }
  // The operation that blocked `lane`.
  [[nodiscard]] const Op& blocker(unsigned lane) const { return grid.code.ops[pc[lane] - 1]; }
  [[nodiscard]] std::byte* stack_of(unsigned lane) {
    return stacks.data() + size_t{lane} * grid.code.stack_bytes;
  }
  [[nodiscard]] std::byte* frame_of(unsigned lane) {
    return stack_of(lane) + get(kFrameSlot, lane);
  }

  // The host's view of a generic address; null after a fault. It may update `cache`.
  std::byte* locate(const Op& op, unsigned lane, uint64_t address, Access access,
                    MappedRange& cache);

  // "block: [0,0,0], thread: [1,0,0]"
  [[nodiscard]] std::string position(unsigned lane) const;
  // Records the fault. Returns false, for a handler to return in turn.
  bool fail(Fault fault, const Op& op, unsigned lane, std::string_view what);

  struct alignas(64) Row {
    PerLane<uint32_t> words;
  };

  Grid& grid;
  std::vector<Row> registers;
  unsigned index = 0;  // In the block.
  Mask live = 0;
  Mask at_meeting = 0;
  Mask at_barrier = 0;
  PerLane<uint32_t> pc{};  // Out of date for the lanes that are running.
  alignas(64) PerLane<uint64_t> scratch{};
  Bytes stacks;
  PerLane<std::vector<Activation>> calls;
};

}  // namespace reprise::exec
