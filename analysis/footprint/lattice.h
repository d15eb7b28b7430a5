// Regular patterns of bytes, and an exact test of whether some of them together leave no gap.
#pragma once

#include <span>

#include "analysis/footprint/form.h"

namespace reprise::expression {

// A run of bytes, repeated along each of its strides.
struct Lattice {
  struct Stride {
    int64_t step_bytes = 0;
    int64_t count = 1;
  };
  int64_t begin = 0;
  int64_t end = 0;  // Of the last run.
  int64_t run_bytes = 0;
  std::array<Stride, kDimensions> strides;  // Shortest first, and longer than the run.
  size_t stride_count = 0;

  // The bytes of an access at every point of the space. The offset has no slack, and its
  // magnitude is below 2^61.
  static Lattice of(const Space& space, const Form& offset, uint32_t size_bytes);
};

// True only if every byte from `begin` up to `end` is in some lattice. The work is bounded, so it
// may be false for an intricate cover.
[[nodiscard]] bool covers(std::span<const Lattice> lattices, int64_t begin, int64_t end);

}  // namespace reprise::expression
