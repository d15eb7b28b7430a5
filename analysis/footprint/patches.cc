#include "analysis/footprint/patches.h"

#include <algorithm>
#include <utility>

namespace reprise {
namespace {

using expression::Lattice;
using expression::Wide;
using Access = KernelSummary::Access;
using Reach = Geometry::Reach;

// Keeps footprints, and so the cost of each later launch, small.
constexpr size_t kCertainPerPointer = 8;

bool is_far(const Lattice& bytes) {
  return bytes.begin <= -Geometry::kFar || bytes.end > Geometry::kFar;
}

void join(Reach& reach, const Reach& other) {
  if (other.begin < reach.begin) {
    reach.begin = other.begin;
    reach.lowest = other.lowest;
  }
  if (other.end > reach.end) {
    reach.end = other.end;
    reach.highest = other.highest;
  }
}

}  // namespace

Patches::Patches(const KernelSummary& summary)
    : accesses_(summary.accesses),
      latest_(accesses_.size()),
      room_(std::min<size_t>(256 + 16 * accesses_.size(), 2048)),
      patches_(std::make_unique_for_overwrite<Patch[]>(room_ + accesses_.size())) {
  certain_.reserve(room_ + accesses_.size());
  for (const Access& access : accesses_) {
    auto kind = std::find_if(kinds_.begin(), kinds_.end(), [&](const Kind& known) {
      return known.pointer == access.pointer && known.traits == access.traits;
    });
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {access.pointer, access.traits});
    // What is trusted to stay in an allocation is clipped to it as a whole.
    const bool indexed = (access.traits & Access::kIndexed) != 0;
    kind->most = indexed ? 1 : std::min(kind->most + 1, kReachesPerKind);
    kind_of_.push_back(kind - kinds_.begin());
    if ((access.traits & Access::kWrites) != 0 &&
        std::count(written_pointers_.begin(), written_pointers_.end(), access.pointer) == 0) {
      written_pointers_.push_back(access.pointer);
    }
  }
}

size_t Patches::most_reaches(uint32_t traits) const {
  size_t most = 0;
  for (const Kind& kind : kinds_) most += (kind.traits & traits) == traits ? kind.most : 0;
  return most;
}

size_t Patches::most_certain_writes() const {
  return written_pointers_.size() * kCertainPerPointer;
}

void Patches::add(uint32_t access, const Lattice& bytes, int64_t shift_bytes, Quality quality) {
  uint32_t& latest = latest_[access];
  if (count_ >= room_ && latest < count_ && patches_[latest].access == access) {
    Patch& patch = patches_[latest];
    const int64_t begin = std::min(patch.bytes.begin, bytes.begin + shift_bytes);
    patch.bytes.reset(begin, std::max(patch.bytes.end, bytes.end + shift_bytes) - begin);
    patch.quality = std::max({patch.quality, quality, Quality::kPossible});
    return;
  }
  latest = count_++;
  Patch& patch = patches_[latest];
  patch.access = access;
  patch.pointer = accesses_[access].pointer;
  patch.traits = accesses_[access].traits;
  patch.quality = quality;
  patch.bytes.begin = bytes.begin + shift_bytes;
  patch.bytes.end = bytes.end + shift_bytes;
  patch.bytes.run_bytes = bytes.run_bytes;
  patch.bytes.stride_count = bytes.stride_count;
  if (bytes.stride_count != 0) patch.bytes.strides = bytes.strides;
}

void Patches::add_hull(uint32_t access, expression::Interval offsets, Quality quality) {
  const auto clamped = [](Wide offset) {
    return static_cast<int64_t>(std::clamp<Wide>(offset, -Geometry::kFar, Geometry::kFar));
  };
  const int64_t begin = clamped(offsets.low);
  add(access, Lattice::run(begin, clamped(offsets.high) - begin + accesses_[access].size_bytes), 0,
      std::max(quality, Quality::kPossible));
}

// Joins the patch to the nearest reach, unless they are apart and there is room for another.
void Patches::widen(Kind& kind, const Patch& patch) {
  const Reach reach{patch.pointer, patch.traits,      patch.access,
                    patch.access,  patch.bytes.begin, patch.bytes.end};
  size_t nearest = 0;
  int64_t least_gap = INT64_MAX;
  for (size_t index = 0; index < kind.count; ++index) {
    const Reach& known = kind.reaches[index];
    const int64_t gap = std::max(known.begin - reach.end, reach.begin - known.end);
    if (gap >= least_gap) continue;
    nearest = index;
    least_gap = gap;
  }
  if (least_gap > 0 && kind.count < kind.most) {
    kind.reaches[kind.count++] = reach;
  } else {
    join(kind.reaches[nearest], reach);
  }
}

void Patches::move_reaches(Kind& kind, Geometry& geometry) {
  const std::span reaches(kind.reaches.data(), std::exchange(kind.count, 0));
  for (size_t index = 0; index < reaches.size(); ++index) {
    for (Reach& later : reaches.subspan(index + 1)) {
      if (later.begin < reaches[index].begin) std::swap(later, reaches[index]);
    }
    if (index > 0 && reaches[index].begin <= geometry.reaches.back().end) {
      join(geometry.reaches.back(), reaches[index]);
    } else {
      geometry.reaches.push_back(reaches[index]);
    }
  }
}

void Patches::add_certain_writes(uint32_t pointer, Geometry& geometry) {
  certain_.clear();
  int64_t begin = INT64_MAX;
  int64_t end = INT64_MIN;
  for (const Patch& patch : patches()) {
    if (patch.pointer != pointer || patch.quality != Quality::kCertain) continue;
    if ((patch.traits & Access::kWrites) == 0) continue;
    certain_.push_back(&patch.bytes);
    begin = std::min(begin, patch.bytes.begin);
    end = std::max(end, patch.bytes.end);
  }
  if (certain_.size() > 1 && covers(certain_, begin, end)) {
    geometry.certain_writes.push_back({pointer, begin, end - begin});
    return;
  }
  for (const Lattice* bytes :
       std::span(certain_).first(std::min(certain_.size(), kCertainPerPointer))) {
    geometry.certain_writes.push_back({pointer, bytes->begin, bytes->run_bytes});
    if (bytes->stride_count != 0) geometry.certain_writes.back().rows = bytes->strides.front();
  }
}

[[gnu::flatten]] void Patches::outline(Geometry& geometry) {
  geometry.reaches.clear();
  geometry.certain_writes.clear();
  geometry.improvable = false;
  for (const Patch& patch : patches()) {
    widen(kinds_[kind_of_[patch.access]], patch);
    geometry.improvable |= patch.quality == Quality::kImprovable;
  }
  for (Kind& kind : kinds_) move_reaches(kind, geometry);
  for (const uint32_t pointer : written_pointers_) add_certain_writes(pointer, geometry);
}

std::optional<Conflict> Patches::conflict(uint32_t written, uint32_t read,
                                          int64_t distance_bytes) const {
  std::optional<Conflict> found;
  for (const Patch& write : patches()) {
    if (write.pointer != written || (write.traits & Access::kWrites) == 0) continue;
    for (const Patch& input : patches()) {
      if (input.pointer != read || (input.traits & Access::kReads) == 0) continue;
      // An update in place stays one however finely it is surveyed.
      const bool in_place =
          distance_bytes == 0 && accesses_[write.access].offset == accesses_[input.access].offset;
      const bool improvable =
          !in_place && std::max(write.quality, input.quality) == Quality::kImprovable;
      if (found && improvable) continue;
      if (is_far(write.bytes) || is_far(input.bytes) ||
          may_meet(write.bytes, input.bytes, distance_bytes)) {
        found = {write.access, input.access, improvable};
        if (!improvable) return found;
      }
    }
  }
  return found;
}

}  // namespace reprise
