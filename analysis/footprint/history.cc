#include "analysis/footprint/history.h"

#include <algorithm>

namespace reprise {
namespace {

using Use = History::Use;

class Planner {
 public:
  Planner(const History& history, std::span<const DeviceRange> allocations, uint64_t chunk_bytes)
      : history_(history),
        allocations_(allocations),
        chunk_bytes_(chunk_bytes),
        lost_inputs_(history.size()) {
    for (const DeviceRange& allocation : allocations) allocated_.insert(allocation);
    RangeSet overwritten;
    for (size_t operation = history.size(); operation-- > 0;) {
      each(operation, Use::kMayWrite, [&](DeviceRange range) { overwritten.insert(range); });
      each(operation, Use::kRead, [&](DeviceRange range) {
        overwritten.for_each_inside(
            range, [&](DeviceRange lost) { lost_inputs_[operation].push_back(lost); });
      });
    }
  }

  // Runs those of `chosen` that would find their inputs, and takes the others out of it. If it is
  // `hopeful`, it overlooks that an operation may spoil what a later one reads: most will not stay.
  std::vector<DeviceRange> rehearse(std::vector<bool>& chosen, bool hopeful) const {
    RangeSet made;     // Right, whatever was there at the start.
    RangeSet spoiled;  // No longer what was there at the start.
    for (size_t operation = 0; operation < history_.size(); ++operation) {
      chosen[operation] = chosen[operation] && can_run(operation, made, spoiled);
      each(operation, Use::kMayWrite, [&](DeviceRange range) {
        if (!chosen[operation]) made.erase(range);
        if (chosen[operation] && !hopeful) spoiled.insert(range);
      });
      if (chosen[operation])
        each(operation, Use::kMustWrite, [&](DeviceRange range) { made.insert(range); });
    }
    return chunks_in(made);
  }

  // Leaves only the operations that the chunks come from.
  void prune(std::vector<bool>& chosen, std::span<const DeviceRange> chunks) const {
    RangeSet wanted;
    for (const DeviceRange& chunk : chunks) wanted.insert(chunk);
    for (size_t operation = history_.size(); operation-- > 0;) {
      bool contributes = false;
      each(operation, Use::kMayWrite,
           [&](DeviceRange range) { contributes |= wanted.overlaps(range); });
      chosen[operation] = chosen[operation] && contributes;
      if (!chosen[operation]) continue;
      each(operation, Use::kMustWrite, [&](DeviceRange range) { wanted.erase(range); });
      for (const DeviceRange& input : lost_inputs_[operation]) wanted.insert(input);
    }
  }

 private:
  void each(size_t operation, Use use, auto visit) const {
    for (const History::Access& access : history_.accesses_of(operation)) {
      if (access.use == use) visit(access.range);
    }
  }

  [[nodiscard]] bool can_run(size_t operation, const RangeSet& made,
                             const RangeSet& spoiled) const {
    bool can = std::ranges::all_of(lost_inputs_[operation],
                                   [&](DeviceRange input) { return made.contains(input); });
    each(operation, Use::kRead, [&](DeviceRange range) {
      spoiled.for_each_inside(range, [&](DeviceRange part) { can &= made.contains(part); });
    });
    // Nothing would put other memory right afterwards.
    each(operation, Use::kMayWrite, [&](DeviceRange range) { can &= allocated_.contains(range); });
    return can;
  }

  [[nodiscard]] std::vector<DeviceRange> chunks_in(const RangeSet& made) const {
    std::vector<DeviceRange> chunks;
    for (const DeviceRange& allocation : allocations_) {
      made.for_each_inside(allocation, [&](DeviceRange part) {
        DeviceAddress begin =
            allocation.begin + round_up(raw(part.begin) - raw(allocation.begin), chunk_bytes_);
        for (; begin < part.end; begin = begin + chunk_bytes_) {
          const DeviceAddress end = std::min(begin + chunk_bytes_, allocation.end);
          if (end <= part.end) chunks.push_back({begin, end});
        }
      });
    }
    return chunks;
  }

  const History& history_;
  std::span<const DeviceRange> allocations_;
  uint64_t chunk_bytes_;
  RangeSet allocated_;
  // What each operation read and has since been overwritten, so that the recipe has to make it.
  std::vector<std::vector<DeviceRange>> lost_inputs_;
};

}  // namespace

void History::add_operation(const Footprint& footprint, bool repeatable) {
  begin_operation(repeatable);
  for (const Box& box : footprint.may_write) add({box.hull(), Use::kMayWrite});
  if (!repeatable) return;
  for (const Box& box : footprint.may_read_first) add({box.hull(), Use::kRead});
  for (const Box& box : footprint.must_write) {
    if (box.rows == 1) add({box.hull(), Use::kMustWrite});
  }
}

void History::forget_oldest(size_t count) {
  const size_t accesses = count == size() ? accesses_.size() : operations_[count].first_access;
  accesses_.erase(accesses_.begin(), accesses_.begin() + accesses);
  operations_.erase(operations_.begin(), operations_.begin() + count);
  for (Operation& operation : operations_) operation.first_access -= accesses;
}

std::span<const History::Access> History::accesses_of(size_t operation) const {
  const size_t end =
      operation + 1 == size() ? accesses_.size() : operations_[operation + 1].first_access;
  return std::span(accesses_).first(end).subspan(operations_[operation].first_access);
}

Recipe History::recipe(std::span<const DeviceRange> allocations, uint64_t chunk_bytes) const {
  const Planner planner(*this, allocations, chunk_bytes);
  std::vector<bool> chosen;
  chosen.reserve(size());
  for (const Operation& operation : operations_) chosen.push_back(operation.repeatable);
  planner.prune(chosen, planner.rehearse(chosen, true));
  // The guarantee rests on this rehearsal alone.
  Recipe recipe{.chunks = planner.rehearse(chosen, false)};
  for (size_t operation = 0; operation < size() && !recipe.chunks.empty(); ++operation) {
    if (chosen[operation]) recipe.operations.push_back(operation);
  }
  return recipe;
}

}  // namespace reprise
