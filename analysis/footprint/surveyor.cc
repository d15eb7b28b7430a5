#include "analysis/footprint/surveyor.h"

#include <algorithm>
#include <utility>

#include "analysis/footprint/closed_form_compiler.h"

namespace reprise {
namespace {

using expression::Cell;
using expression::Form;
using expression::Interval;
using expression::Lattice;
using expression::Wish;
using Access = KernelSummary::Access;
using Quality = Patches::Quality;

// Compiling holds up the application, once for each kernel.
constexpr size_t kCompilingWork = 20'000;
constexpr int kSplitsPerGroup = 96;
constexpr int kThoroughSplits = 4096;
constexpr int kGuessesForExactness = 6;
constexpr size_t kMaxPending = 96;

constexpr Interval kNear{1 - Geometry::kFar, Geometry::kFar / 2};
constexpr expression::Type kOffset{64, 1};

}  // namespace

Surveyor::Surveyor(const KernelSummary& summary)
    : accesses_(summary.accesses), scalars_(summary.nodes), evaluator_(summary.nodes, scalars_) {
  for (uint32_t index = 0; index < accesses_.size(); ++index) {
    const Access& access = accesses_[index];
    const uint64_t variables =
        evaluator_.variables_of(access.guard) | evaluator_.variables_of(access.offset);
    auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& known) {
      return known.guard == access.guard && known.variables == variables;
    });
    if (group == groups_.end()) group = groups_.insert(group, {access.guard, variables});
    group->accesses.push_back(index);
  }
  size_t work_left = kCompilingWork;
  for (Group& group : groups_) {
    group.closed_form =
        expression::compile(summary, group.accesses, group.variables, scalars_, work_left);
  }
  std::vector<bool> used(scalars_.size());
  for (const Group& group : groups_) {
    if (group.closed_form) group.closed_form->mark_scalars(used);
  }
  scalars_.prune(std::move(used));
  if (!groups_.empty()) pending_.reserve(kMaxPending);
}

bool Surveyor::can_grant(const Cell& cell, const Wish& wish) const {
  return cell.can_grant(wish) && pending_.size() < kMaxPending;
}

Wish Surveyor::precise_wish(const Group& group) {
  Wish wish = evaluator_.value(group.guard).wish;
  for (const uint32_t access : group.accesses) {
    if (wish.is_precise()) break;
    wish = evaluator_.value(accesses_[access].offset).wish;
  }
  return wish.is_precise() ? wish : Wish{};
}

// Bounds that the guard gives make the offset shorter but blur its pattern.
Form Surveyor::offset_in(const Cell& cell, const Access& access) {
  const expression::Space& space = cell.space();
  const Form plain = space.read_as(evaluator_.value(access.offset), kOffset);
  if (evaluator_.value(access.guard).constant()) return plain;
  Form bounded = space.read_as(evaluator_.value_given(access.offset, access.guard), kOffset);
  const Interval all = space.range(plain);
  const Interval some = space.range(bounded);
  const bool wants_pattern =
      !goals_.empty() && goals_[access.pointer].exactness && plain.slack == 0;
  if (wants_pattern || some.high - some.low >= all.high - all.low) return plain;
  bounded.wish = plain.wish;
  return bounded;
}

// The wish of the first access that misses its goal in the cell.
Wish Surveyor::guess(const Group& group, const Cell& cell) {
  for (const uint32_t index : group.accesses) {
    const Access& access = accesses_[index];
    if ((access.traits & Access::kIndexed) != 0) continue;
    const Goal& goal = goals_[access.pointer];
    const Form offset = offset_in(cell, access);
    const Wish wish = evaluator_.value(group.guard).wish.or_else(offset.wish);
    Interval bytes = cell.space().range(offset);
    bytes.high += access.size_bytes - 1;
    if (!((access.traits & Access::kWrites) != 0 ? goal.writes : goal.reads).holds(bytes)) {
      // One cell that cannot be brought inside makes all further work vain.
      if (!can_grant(cell, wish)) guessing_left_ = 0;
      return wish;
    }
    if (goal.exactness && cell.guesses() < kGuessesForExactness && can_grant(cell, wish))
      return wish;
  }
  return {};
}

// Turns the pending cells into patches.
void Surveyor::explore(const Group& group, Patches& patches) {
  while (!pending_.empty()) {
    Cell cell = pending_.back();
    pending_.pop_back();
    for (;;) {
      evaluator_.start_cell(cell);
      if (evaluator_.value(group.guard).constant() == 0) break;
      Wish wish = splits_left_ > 0 ? precise_wish(group) : Wish{};
      const bool guesses = !can_grant(cell, wish);
      if (guesses) wish = guessing_left_ > 0 ? guess(group, cell) : Wish{};
      if (!can_grant(cell, wish)) {
        keep(group, cell, patches);
        break;
      }
      --(guesses ? guessing_left_ : splits_left_);
      cell.grant(wish, pending_);
    }
  }
}

void Surveyor::keep(const Group& group, const Cell& cell, Patches& patches) {
  const Form& guard = evaluator_.value(group.guard);
  const bool happens = cell.is_exact() && guard.constant() == 1;
  for (const uint32_t index : group.accesses) {
    const Access& access = accesses_[index];
    const Form offset = offset_in(cell, access);
    const Interval offsets = cell.space().range(offset);
    Quality quality = happens && offset.slack == 0 ? Quality::kCertain : Quality::kPossible;
    if (quality != Quality::kCertain && cell.can_grant(guard.wish.or_else(offset.wish))) {
      quality = Quality::kImprovable;
    }
    if (kNear.holds(offsets)) {
      patches.add(index, Lattice::of(cell.space(), offset, access.size_bytes), 0, quality);
    } else {
      patches.add_hull(index, offsets, quality);
    }
  }
}

void Surveyor::survey(const LaunchShape& shape, ByteView arguments, std::span<const Goal> goals,
                      Patches& patches) {
  patches.keep_first(0);
  scalars_.evaluate(shape, arguments);
  bool has_cells = false;
  goals_ = goals;
  guessing_left_ = goals.empty() ? 0 : kThoroughSplits;
  for (const Group& group : groups_) {
    const size_t known = patches.size();
    const auto& form = group.closed_form;
    if (form && (goals.empty() || !form->doubts_tests) && walk(*form, scalars_, patches)) continue;
    patches.keep_first(known);
    if (!std::exchange(has_cells, true)) {
      scalars_.evaluate_rest();
      evaluator_.start_launch();
    }
    pending_.emplace_back(shape, group.variables);
    splits_left_ = kSplitsPerGroup;
    explore(group, patches);
  }
}

}  // namespace reprise
