// The device bytes that one operation touches.
//
// May-sets never miss a byte, whatever device memory holds; every must-write byte is written by a
// complete execution. Each box lies inside one allocation, or if it is only read, inside the
// surroundings of one.
#pragma once

#include <vector>

#include "common/base/types.h"

namespace reprise {

// `rows` runs of `run_bytes`, `pitch_bytes` apart. Runs do not touch each other.
struct Box {
  DeviceAddress begin{};
  uint64_t run_bytes = 0;
  uint64_t rows = 1;
  uint64_t pitch_bytes = 0;

  static constexpr Box of(DeviceRange range) { return {range.begin, range.size_bytes()}; }
  [[nodiscard]] constexpr DeviceRange hull() const {
    return {begin, begin + ((rows - 1) * pitch_bytes + run_bytes)};
  }
  bool operator==(const Box&) const = default;
};

// A default Footprint is that of an operation that is not understood.
struct Footprint {
  // False when it may read and write anything. The other members then mean nothing.
  bool bounded = false;
  // Equal inputs give equal bits, given that the operation has no data race.
  bool deterministic = false;

  std::vector<Box> may_read_first;
  std::vector<Box> may_write;
  std::vector<Box> must_write;
  // The part of may_write where data or scheduling chooses the bytes written. In the rest, every
  // complete execution writes the same bytes.
  std::vector<Box> may_write_unsteadily;
  // Reads that steer a write which is bounded only by trusting a loaded index.
  std::vector<Box> trusted_reads;
  // It is known to write no byte that it reads first, even where the boxes overlap.
  bool spares_its_inputs = false;

  static Footprint fill(DeviceRange to);
  static Footprint copy(DeviceRange to, DeviceRange from);

  // Calls `visit(DeviceRange)` with ranges that together hold may_write.
  template <typename Visit>
  void for_each_written_hull(Visit&& visit) const {
    for (const Box& box : may_write) visit(box.hull());
  }
};

}  // namespace reprise
