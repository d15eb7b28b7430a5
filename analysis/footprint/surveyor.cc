#include "analysis/footprint/surveyor.h"

#include <algorithm>
#include <tuple>

namespace reprise {
namespace {

using expression::Cell;
using expression::Form;
using expression::Interval;
using expression::Lattice;
using expression::Wide;
using expression::Wish;
using Access = KernelSummary::Access;

constexpr int kSplitsPerGroup = 96;
constexpr int kSplitsPerBound = 128;
constexpr int kThoroughSplits = 4096;
// These keep footprints, and so the cost of each later launch, small.
constexpr size_t kReachesPerKind = 4;
constexpr size_t kCertainPerPointer = 8;

constexpr Interval kNear{-Geometry::kFar, Geometry::kFar};

int64_t clamped(Wide offset) {
  return static_cast<int64_t>(std::clamp(offset, kNear.low, kNear.high));
}

void merge(std::vector<Geometry::Reach>& reaches) {
  std::sort(reaches.begin(), reaches.end(), [](const auto& a, const auto& b) {
    return std::tie(a.pointer, a.traits, a.begin) < std::tie(b.pointer, b.traits, b.begin);
  });
  size_t kept = 0;
  size_t of_this_kind = 0;
  for (const Geometry::Reach& reach : reaches) {
    Geometry::Reach& last = reaches[kept == 0 ? 0 : kept - 1];
    if (last.pointer != reach.pointer || last.traits != reach.traits) of_this_kind = 0;
    if (of_this_kind > 0 && (reach.begin <= last.end || of_this_kind == kReachesPerKind)) {
      last.end = std::max(last.end, reach.end);
    } else {
      reaches[kept++] = reach;
      ++of_this_kind;
    }
  }
  reaches.resize(kept);
}

}  // namespace

Surveyor::Surveyor(const KernelSummary& summary)
    : evaluator_(summary.nodes), written_(summary.pointers.size()) {
  for (const Access& access : summary.accesses) {
    const uint64_t variables =
        evaluator_.variables_of(access.guard) | evaluator_.variables_of(access.offset);
    auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& known) {
      return known.guard == access.guard && known.variables == variables;
    });
    if (group == groups_.end()) group = groups_.insert(group, {access.guard, variables});
    group->accesses.push_back(access);
  }
}

Wish Surveyor::wish_of(const Group& group) {
  Wish wish = evaluator_.value(group.guard).wish;
  for (const Access& access : group.accesses) {
    if (!wish.is_precise()) wish = wish.or_else(evaluator_.value(access.offset).wish);
  }
  return wish;
}

// Turns the pending cells into pieces.
void Surveyor::explore(const Group& group) {
  while (!pending_.empty()) {
    Cell cell = pending_.back();
    pending_.pop_back();
    for (;;) {
      evaluator_.start_cell(cell);
      if (evaluator_.value(group.guard).constant() == 0) break;
      const Wish wish = wish_of(group);
      if (!wish.is_precise() || !cell.can_grant(wish) || splits_left_ <= 0) {
        keep(group, cell, wish);
        break;
      }
      --splits_left_;
      cell.grant(wish, pending_);
    }
  }
}

void Surveyor::keep(const Group& group, const Cell& cell, const Wish& wish) {
  pieces_.push_back({cell, cell.can_grant(wish) ? wish : Wish{}});
  const bool happens = cell.is_exact() && evaluator_.value(group.guard).constant() == 1;
  for (const Access& access : group.accesses) {
    const Form offset = cell.space().read_as(evaluator_.value(access.offset), {64, 1});
    offsets_.push_back(cell.space().range(offset));
    if (happens && (access.traits & Access::kWrites) != 0 && offset.slack == 0 &&
        kNear.holds(offsets_.back())) {
      written_[access.pointer].push_back(Lattice::of(cell.space(), offset, access.size_bytes));
    }
  }
}

// The piece in which the access goes furthest, or pieces_.size() if there is none.
size_t Surveyor::outermost(const Group& group, size_t access, bool upper) const {
  size_t best = pieces_.size();
  Wide furthest = 0;
  for (size_t piece = 0; piece < pieces_.size(); ++piece) {
    const Interval& offsets = offsets_[piece * group.accesses.size() + access];
    const Wide distance = upper ? offsets.high : -offsets.low;
    if (pieces_[piece].replaced || (best != pieces_.size() && distance < furthest)) continue;
    best = piece;
    furthest = distance;
  }
  return best;
}

// Only the outermost piece decides a bound, so only it is worth splitting by guesswork.
void Surveyor::tighten(const Group& group, size_t access, bool upper) {
  for (int round = 0; round < kSplitsPerBound && splits_left_ > 0; ++round) {
    const size_t index = outermost(group, access, upper);
    if (index == pieces_.size() || pieces_[index].wish.kind == Wish::Kind::kNone) return;
    Piece& piece = pieces_[index];
    piece.replaced = true;
    piece.cell.grant(piece.wish, pending_);
    pending_.push_back(piece.cell);
    --splits_left_;
    explore(group);
  }
}

void Surveyor::add_reaches(const Group& group, Geometry& geometry) const {
  const size_t count = group.accesses.size();
  for (size_t index = 0; index < count; ++index) {
    const size_t lowest = outermost(group, index, false);
    if (lowest == pieces_.size()) return;
    const size_t highest = outermost(group, index, true);
    const Access& access = group.accesses[index];
    geometry.reaches.push_back(
        {access.pointer, access.traits, clamped(offsets_[lowest * count + index].low),
         clamped(offsets_[highest * count + index].high) + access.size_bytes});
    geometry.improvable |= pieces_[lowest].wish.kind != Wish::Kind::kNone ||
                           pieces_[highest].wish.kind != Wish::Kind::kNone;
  }
}

void Surveyor::add_certain_writes(uint32_t pointer, Geometry& geometry) const {
  const std::vector<Lattice>& lattices = written_[pointer];
  if (lattices.empty()) return;
  int64_t begin = INT64_MAX;
  int64_t end = INT64_MIN;
  for (const Lattice& lattice : lattices) {
    begin = std::min(begin, lattice.begin);
    end = std::max(end, lattice.end);
  }
  if (covers(lattices, begin, end)) {
    geometry.certain_writes.push_back({pointer, begin, end - begin});
    return;
  }
  for (size_t index = 0; index < std::min(lattices.size(), kCertainPerPointer); ++index) {
    const Lattice& lattice = lattices[index];
    geometry.certain_writes.push_back(
        {pointer, lattice.begin, lattice.run_bytes, lattice.strides.front()});
  }
}

void Surveyor::survey(const LaunchShape& shape, ByteView arguments, Effort effort,
                      Geometry& geometry) {
  geometry.reaches.clear();
  geometry.certain_writes.clear();
  geometry.improvable = false;
  for (std::vector<Lattice>& lattices : written_) lattices.clear();
  evaluator_.start_launch(shape, arguments);
  for (const Group& group : groups_) {
    pieces_.clear();
    offsets_.clear();
    pending_.emplace_back(shape, group.variables);
    splits_left_ = kSplitsPerGroup;
    explore(group);
    if (effort == Effort::kThorough) {
      splits_left_ = kThoroughSplits / static_cast<int>(groups_.size());
      for (size_t access = 0; access < group.accesses.size(); ++access) {
        tighten(group, access, true);
        tighten(group, access, false);
      }
    }
    add_reaches(group, geometry);
  }
  geometry.improvable &= effort == Effort::kQuick;
  merge(geometry.reaches);
  for (uint32_t pointer = 0; pointer < written_.size(); ++pointer) {
    add_certain_writes(pointer, geometry);
  }
}

}  // namespace reprise
