#include "analysis/footprint/lattice.h"

#include <algorithm>
#include <numeric>

namespace reprise::expression {
namespace {

using Stride = Lattice::Stride;

constexpr size_t kMaxSteps = 96;
constexpr int kMaxTries = 512;

// Takes each stride that leaves no new gap into the run or into the stride before it. Returns how
// many are left.
size_t absorb(int64_t& run_bytes, std::span<Stride> strides) {
  size_t kept = 0;
  for (const Stride stride : strides) {
    Stride& last = strides[kept == 0 ? 0 : kept - 1];
    if (stride.step_bytes <= run_bytes) {
      run_bytes += stride.step_bytes * (stride.count - 1);
    } else if (kept > 0 && stride.step_bytes <= Wide{last.step_bytes} * last.count &&
               stride.step_bytes % last.step_bytes == 0) {
      last.count += stride.step_bytes / last.step_bytes * (stride.count - 1);
    } else {
      strides[kept++] = stride;
    }
  }
  return kept;
}

// A lattice that starts at 0, to be searched for one byte.
struct Sums {
  int64_t run_bytes = 0;
  std::array<Stride, 2 * Lattice::kMaxStrides> strides;
  // For the first so many strides: how far they reach, and the divisor that they all share.
  std::array<int64_t, 2 * Lattice::kMaxStrides + 1> spans;
  std::array<int64_t, 2 * Lattice::kMaxStrides + 1> periods;
  int tries = 0;

  // The byte is from 0 up to spans[count].
  bool may_hold(int64_t byte, size_t count) {
    if (count == 0 || ++tries > kMaxTries) return true;
    if (byte % periods[count] >= run_bytes) return false;
    const auto [step, times] = strides[count - 1];
    for (int64_t index = std::min(byte / step, times - 1);
         index >= 0 && byte - index * step < spans[count - 1]; --index) {
      if (may_hold(byte - index * step, count - 1)) return true;
    }
    return false;
  }
};

// A use of one lattice to cover the bytes from `position` on.
struct Step {
  const Lattice* lattice;
  int64_t position;
  std::array<int64_t, Lattice::kMaxStrides> highest;  // The highest index used along each stride.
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
  Lattice lattice = run(static_cast<int64_t>(offset.origin), size_bytes);
  for (size_t d = 0; d < kDimensions; ++d) {
    lattice.repeat(static_cast<int64_t>(offset.slopes[d]), static_cast<int64_t>(space.extents[d]));
  }
  if (offset.slack != 0) {
    const auto grain = static_cast<int64_t>(offset.grain);
    lattice.repeat(grain, static_cast<int64_t>(offset.slack) / grain + 1);
  }
  lattice.simplify();
  return lattice;
}

void Lattice::simplify() { stride_count = absorb(run_bytes, {strides.data(), stride_count}); }

// A byte of one is a byte of the other if their distances, from the start of the one and from the
// end of the other, add up to the distance between those. Such sums make a lattice themselves.
bool may_meet(const Lattice& left, const Lattice& right, int64_t shift_bytes) {
  if (left.end <= Wide{right.begin} + shift_bytes) return false;
  if (Wide{right.end} + shift_bytes <= left.begin) return false;
  if (left.stride_count + right.stride_count == 0) return true;
  Sums sums;
  sums.run_bytes = left.run_bytes + right.run_bytes - 1;
  sums.periods[0] = 0;
  const auto* const last = std::merge(
      left.strides.begin(), left.strides.begin() + left.stride_count, right.strides.begin(),
      right.strides.begin() + right.stride_count, sums.strides.begin(),
      [](Stride a, Stride b) { return a.step_bytes < b.step_bytes; });
  const size_t count =
      absorb(sums.run_bytes, std::span(sums.strides).first(last - sums.strides.data()));
  sums.spans[0] = sums.run_bytes;
  for (size_t s = 0; s < count; ++s) {
    const Stride& stride = sums.strides[s];
    sums.spans[s + 1] = sums.spans[s] + stride.step_bytes * (stride.count - 1);
    sums.periods[s + 1] = std::gcd(sums.periods[s], stride.step_bytes);
  }
  return sums.may_hold(right.end - 1 + shift_bytes - left.begin, count);
}

// Walks from run to run, and leaps ahead whenever the latest runs make a pattern that repeats.
bool covers(std::span<const Lattice* const> lattices, int64_t begin, int64_t end) {
  std::array<Step, kMaxSteps> steps;
  int64_t position = begin;
  for (size_t count = 1; count <= kMaxSteps && position < end; ++count) {
    const int64_t start = position;
    for (const Lattice* lattice : lattices) {
      Step step{lattice, start, {}, true};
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
