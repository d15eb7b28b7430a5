// Regular patterns of bytes, with tests of whether two share a byte and whether some of them
// together leave no gap.
#pragma once

#include <span>

#include "analysis/footprint/form.h"

namespace reprise::expression {

// A run of bytes, repeated along each of its strides. Its offsets are at most 2^61 in magnitude.
struct Lattice {
  static constexpr size_t kMaxStrides = kDimensions + 1;
  struct Stride {
    int64_t step_bytes;
    int64_t count;
  };
  int64_t begin;
  int64_t end;  // Of the last run.
  int64_t run_bytes;
  size_t stride_count;
  std::array<Stride, kMaxStrides> strides;  // Shortest first. Those not in use are not set.

  static Lattice run(int64_t begin, int64_t size_bytes) {
    Lattice lattice;
    lattice.reset(begin, size_bytes);
    return lattice;
  }
  // The bytes of an access at every point of the space, with any of the offset's slack.
  static Lattice of(const Space& space, const Form& offset, uint32_t size_bytes);

  void reset(int64_t first, int64_t size_bytes) {
    begin = first;
    end = first + size_bytes;
    run_bytes = size_bytes;
    stride_count = 0;
  }

  // Adds copies of all that it holds, to make `count` in all. The step may have either sign.
  void repeat(int64_t step_bytes, int64_t count) {
    if (step_bytes == 0 || count == 1) return;
    (step_bytes < 0 ? begin : end) += step_bytes * (count - 1);
    const Stride stride{step_bytes < 0 ? -step_bytes : step_bytes, count};
    if (stride.step_bytes <= run_bytes) {
      run_bytes += stride.step_bytes * (count - 1);
      return;
    }
    size_t at = stride_count++;
    for (; at > 0 && strides[at - 1].step_bytes > stride.step_bytes; --at) {
      strides[at] = strides[at - 1];
    }
    strides[at] = stride;
  }

  // Keeps the same bytes, in fewer strides that are all longer than the run.
  void simplify();
};

// False only if `left` has no byte of `right` moved by `shift_bytes`. The work is bounded, so it
// may be true for intricate patterns.
[[nodiscard]] bool may_meet(const Lattice& left, const Lattice& right, int64_t shift_bytes);

// True only if every byte from `begin` up to `end` is in some lattice. The work is bounded, so it
// may be false for an intricate cover.
[[nodiscard]] bool covers(std::span<const Lattice* const> lattices, int64_t begin, int64_t end);

}  // namespace reprise::expression
