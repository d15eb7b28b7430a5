#include "analysis/footprint/lattice.h"

#include <algorithm>

namespace reprise::expression {
namespace {

constexpr size_t kMaxSteps = 96;

// A use of one lattice to cover the bytes from `position` on.
struct Step {
  const Lattice* lattice;
  int64_t position;
  std::array<int64_t, kDimensions> highest;  // The highest index used along each stride.
  bool starts_cover;  // It and the later steps cover everything since `position`.
};

// The end of a run of the step's lattice that holds its position, or that position.
int64_t locate(Step& step) {
  const Lattice& lattice = *step.lattice;
  if (step.position < lattice.begin || step.position >= lattice.end) return step.position;
  int64_t rest = step.position - lattice.begin;
  for (size_t s = lattice.stride_count; s-- > 0;) {
    const Lattice::Stride& stride = lattice.strides[s];
    step.highest[s] = std::min(rest / stride.step_bytes, stride.count - 1);
    rest -= step.highest[s] * stride.step_bytes;
  }
  return step.position + std::max<int64_t>(lattice.run_bytes - rest, 0);
}

struct Room {
  size_t stride = 0;
  int64_t times = 0;
};

// How often the step's runs can move on by `period` and still be in its lattice.
Room room_for(const Step& step, int64_t period) {
  Room best;
  for (size_t s = 0; s < step.lattice->stride_count; ++s) {
    const Lattice::Stride& stride = step.lattice->strides[s];
    if (period % stride.step_bytes != 0) continue;
    const int64_t times = (stride.count - 1 - step.highest[s]) / (period / stride.step_bytes);
    if (times > best.times) best = {s, times};
  }
  return best;
}

// The steps cover the bytes up to `position`. Repeats them while they all can be, and returns the
// new position.
int64_t repeat(std::span<Step> steps, int64_t position) {
  const int64_t period = position - steps.front().position;
  int64_t times = INT64_MAX;
  for (const Step& step : steps) {
    times = std::min(times, room_for(step, period).times);
    if (times == 0) return position;
  }
  for (Step& step : steps) {
    const size_t s = room_for(step, period).stride;
    step.highest[s] += times * (period / step.lattice->strides[s].step_bytes);
    step.starts_cover = &step == steps.data();
  }
  return position + times * period;
}

}  // namespace

Lattice Lattice::of(const Space& space, const Form& offset, uint32_t size_bytes) {
  const Interval offsets = space.range(offset);
  Lattice lattice{static_cast<int64_t>(offsets.low),
                  static_cast<int64_t>(offsets.high) + size_bytes, size_bytes};
  std::array<Stride, kDimensions> strides;
  for (size_t d = 0; d < kDimensions; ++d) {
    strides[d] = {static_cast<int64_t>(magnitude(offset.slopes[d])),
                  static_cast<int64_t>(space.extents[d])};
  }
  std::sort(strides.begin(), strides.end(),
            [](const Stride& a, const Stride& b) { return a.step_bytes < b.step_bytes; });
  for (const Stride& stride : strides) {
    if (stride.step_bytes <= lattice.run_bytes) {
      lattice.run_bytes += stride.step_bytes * (stride.count - 1);
    } else {
      lattice.strides[lattice.stride_count++] = stride;
    }
  }
  return lattice;
}

// Walks from run to run, and leaps ahead whenever the latest runs make a pattern that repeats.
bool covers(std::span<const Lattice> lattices, int64_t begin, int64_t end) {
  std::array<Step, kMaxSteps> steps;
  int64_t position = begin;
  for (size_t count = 1; count <= kMaxSteps && position < end; ++count) {
    const int64_t start = position;
    for (const Lattice& lattice : lattices) {
      Step step{&lattice, start, {}, true};
      const int64_t reached = locate(step);
      if (reached <= position) continue;
      position = reached;
      steps[count - 1] = step;
    }
    if (position == start) return false;
    for (size_t first = count; first-- > 0;) {
      if (!steps[first].starts_cover) continue;
      position = repeat(std::span(steps).subspan(first, count - first), position);
    }
  }
  return position >= end;
}

}  // namespace reprise::expression
