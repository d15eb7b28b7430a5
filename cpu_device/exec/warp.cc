#include "cpu_device/exec/warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "cpu_device/exec/recorder.h"

namespace reprise::exec {
namespace {

template <typename T>
void blend(T* kept, const T* fresh, Mask chosen) {
#pragma omp simd
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const auto bits = static_cast<T>(static_cast<int32_t>(truth((chosen & kLaneBit[lane]) != 0)));
    kept[lane] = (fresh[lane] & bits) | (kept[lane] & ~bits);
  }
}

bool holds(const MappedRange& range, uint64_t address, uint64_t size_bytes) {
  const uint64_t offset = address - raw(range.begin);
  return offset < range.size_bytes && size_bytes <= range.size_bytes - offset;
}

// Empty if nothing is there.
MappedRange range_at(Grid& grid, uint64_t address) {
  if (address >= kParamWindow) {
    return {DeviceAddress{kParamWindow}, grid.arguments.size(), grid.arguments.data(), false};
  }
  if (address >= kSharedWindow) {
    return {DeviceAddress{kSharedWindow}, grid.shared.size(), grid.shared.data()};
  }
  for (const MappedRange& range : grid.recent_ranges) {
    if (holds(range, address, 1)) return range;
  }
  return grid.recent_ranges[grid.lookups++ % grid.recent_ranges.size()] =
             grid.memory.find(DeviceAddress{address}).value_or(MappedRange{});
}

std::string describe(uint64_t address, Access access) {
  const uint64_t offset = address % kWindowBytes;
  std::string place = fmt::format("{:#x}", address);
  if (address - offset == kSharedWindow) place = fmt::format("shared address {:#x}", offset);
  if (address - offset == kLocalWindow) place = fmt::format("local address {:#x}", offset);
  return fmt::format("{}-byte {} at {}", std::max(access.size_bytes, access.alignment),
                     access.is_write ? "write" : "read", place);
}

// What the recorder watches is never cached, so every access to it comes here. False at a stop.
bool record(Warp& warp, unsigned lane, uint64_t address, Access access, const MappedRange& range,
            MappedRange& cache) {
  Grid& grid = warp.grid;
  Recorder& recorder = *grid.launch.recorder;
  if (address < kGridWorkspace) {
    if (recorder.note_access(grid.block_index, warp.index * kLanes + lane, address, access))
      return true;
    grid.outcome = {Fault::kCancelled, "kernel " + grid.kernel.name + " was stopped"};
    return false;
  }
  if (raw(range.begin) == kSharedWindow && recorder.watches_shared_memory()) {
    recorder.note_shared_access(grid.block_index, warp.index, address - kSharedWindow, access);
  } else {
    cache = range;
  }
  return true;
}

}  // namespace

Warp::Warp(Grid& owner)
    : grid(owner),
      registers(owner.code.register_bytes / sizeof(Row)),
      stacks(size_t{kLanes} * owner.code.stack_bytes) {
  const auto fill = [&](Slot slot, uint64_t value) {
    if (slot.wide) {
      std::fill_n(lanes<uint64_t>(slot), kLanes, value);
    } else {
      std::fill_n(lanes<uint32_t>(slot), kLanes, static_cast<uint32_t>(value));
    }
  };
  for (const Constant& constant : grid.code.constants) fill(constant.slot, constant.value);
  for (const Argument& argument : grid.code.arguments) {
    uint64_t value = 0;
    std::memcpy(&value, &grid.arguments[argument.offset], argument.size_bytes);
    fill(argument.slot, value);
  }
}

void Warp::keep_scratch(Slot slot, Mask chosen) {
  if (slot.wide) {
    blend(lanes<uint64_t>(slot), scratch.data(), chosen);
  } else {
    blend(lanes<uint32_t>(slot), reinterpret_cast<uint32_t*>(scratch.data()), chosen);
  }
}

std::byte* Warp::locate(const Op& op, unsigned lane, uint64_t address, Access access,
                        MappedRange& cache) {
  if ((address & (access.alignment - 1U)) != 0) {
    fail(Fault::kMisalignedAddress, op, lane, "misaligned " + describe(address, access));
    return nullptr;
  }
  Recorder* const recorder = grid.launch.recorder;
  if (address < kSharedWindow || !access.is_global) {
    // Each lane has its own local memory, so that range is never cached.
    const MappedRange local{DeviceAddress{kLocalWindow}, grid.code.stack_bytes, stack_of(lane)};
    if (holds(local, address, access.size_bytes)) return local.host + (address - kLocalWindow);
    const MappedRange range = range_at(grid, address);
    if (holds(range, address, access.size_bytes) && (range.writable || !access.is_write)) {
      if (recorder == nullptr) {
        cache = range;
      } else if (!record(*this, lane, address, access, range, cache)) {
        return nullptr;
      }
      return range.host + (address - raw(range.begin));
    }
  }
  if (recorder != nullptr && (address < kGridWorkspace || access.is_global))
    recorder->note_stray(access);
  fail(Fault::kIllegalAddress, op, lane, "illegal " + describe(address, access));
  return nullptr;
}

std::string Warp::position(unsigned lane) const {
  const auto& [x, y, z] = grid.thread_index;
  const unsigned thread = index * kLanes + lane;
  return fmt::format("block: [{},{},{}], thread: [{},{},{}]", grid.block_index[0],
                     grid.block_index[1], grid.block_index[2], x[thread], y[thread], z[thread]);
}

bool Warp::fail(Fault fault, const Op& op, unsigned lane, std::string_view what) {
  grid.outcome = {fault, fmt::format("{} in kernel {}, PTX line {}, {}", what, grid.kernel.name,
                                     op.line, position(lane))};
  return false;
}

}  // namespace reprise::exec
