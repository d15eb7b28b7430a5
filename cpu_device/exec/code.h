// A kernel and the functions it can call, decoded to simple operations on the registers of a warp.
//
// One PTX instruction becomes one or a few operations. Every value that they use, constants
// included, is a slot of 32 lanes in the warp's register file.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace reprise::exec {

constexpr unsigned kLanes = 32;

// One bit for each lane.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

// A predicate is stored as all ones or all zeros, so that it can be used as any other 32 bits.
constexpr uint32_t truth(bool value) { return value ? ~uint32_t{0} : 0; }

// Generic addresses of what is not device memory. Within its own space an address is the low half.
constexpr uint64_t kWindowBytes = uint64_t{1} << 32;
constexpr uint64_t kSharedWindow = uint64_t{1} << 56;
constexpr uint64_t kLocalWindow = uint64_t{2} << 56;
constexpr uint64_t kParamWindow = uint64_t{3} << 56;
// What a cooperative launch keeps its grid's barrier in. Kernels take it for global memory.
constexpr uint64_t kGridWorkspace = kSharedWindow - kWindowBytes;
constexpr uint64_t function_address(uint32_t index) { return (uint64_t{4} << 56) + 16ULL * index; }

// Lanes hold 64 bits if wide, else 32. Above a narrower value they may hold anything.
struct Slot {
  uint32_t offset = 0;  // In bytes. Nothing lives at 0.
  bool wide = false;

  [[nodiscard]] constexpr uint32_t size_bytes() const { return kLanes * (wide ? 8 : 4); }
  explicit operator bool() const { return offset != 0; }
  bool operator==(const Slot&) const = default;
};

constexpr Slot kFrameSlot{1 * Slot{}.size_bytes()};  // The local address of the function's frame.
constexpr Slot kCarrySlot{2 * Slot{}.size_bytes()};
constexpr uint32_t kFirstFreeOffset = 3 * Slot{}.size_bytes();

struct Op;
struct Warp;
struct Meeting;

// Runs `op` for `lanes`, of which there is at least one. False after a fault.
using Handler = bool (*)(const Op& op, Warp& warp, Mask lanes);

enum class Flow : uint8_t {
  kNext,
  kBranch,    // To `immediate`. It has no handler.
  kRedirect,  // The handler may move, block or end its lanes.
};

// What a memory operation needs of its address.
struct Access {
  uint8_t size_bytes = 1;
  uint8_t alignment = 1;
  bool is_write = false;
  bool is_global = false;  // The windows are then out of reach.
  bool is_atomic = false;
};

struct Op {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  Slot guard;
  Mask guard_flip = 0;
  Slot result;
  std::array<Slot, 4> sources;
  uint64_t immediate = 0;
  Access access;
  uint32_t cache_index = 0;          // Of a memory operation, in Grid::caches.
  Handler rounded = nullptr;         // What `run` calls once it has set the rounding mode.
  void (*meet)(Meeting&) = nullptr;  // What lanes do once they have all come to a warp-wide op.
  uint32_t line = 0;
};

// Part of a function's frame in local memory.
struct FramePart {
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
};

// One side of a call: where the caller, or the callee, keeps what passes between them.
struct Frame {
  uint32_t size_bytes = 0;
  std::vector<FramePart> params;
  std::vector<FramePart> results;
};

struct Callee {
  uint32_t entry = 0;
  Frame frame;
  // Each function has one set of registers, which a recursive call saves and restores.
  std::vector<Slot> registers;
};

struct Constant {
  Slot slot;
  uint64_t value = 0;
};

// A slot that holds some of the launch's argument bytes throughout.
struct Argument {
  Slot slot;
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
};

struct Code {
  // Callees come before their callers. Running the lanes that are furthest back first then brings
  // a warp together again after a call, as it does after a branch.
  std::vector<Op> ops;
  uint32_t entry = 0;
  std::unordered_map<uint64_t, Callee> callees;  // By function_address().
  std::vector<Frame> call_sites;
  std::vector<std::vector<uint32_t>> jump_tables;
  std::vector<Constant> constants;
  std::vector<Argument> arguments;
  uint32_t register_bytes = kFirstFreeOffset;
  uint32_t stack_bytes = 0;  // For each thread.
  uint32_t dynamic_shared_offset = 0;
  uint32_t cache_count = 0;
  bool is_for_fast_host = false;
};

}  // namespace reprise::exec
