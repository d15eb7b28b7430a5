#include "common/protocol/cut_position.h"

#include <algorithm>

namespace reprise {

void CutPosition::end_cut() {
  round_.reset();
  launched_ = {};
}

void CutPosition::note_launch(uint64_t kernel) {
  launched_.push_back(kernel);
  has_called_ = false;
}

bool CutPosition::is_at_aim(bool is_launch) const {
  const auto& [after, before_call] = round_->aim;
  return (before_call ? !has_called_ : is_launch) && launched_.size() >= after.size() &&
         std::equal(after.rbegin(), after.rend(), launched_.rbegin());
}

bool CutPosition::is_behind(std::span<const CountedCall> next) const {
  if (!round_) return false;
  return std::any_of(round_->targets.begin(), round_->targets.end(), [&](const msg::Counter& goal) {
    // A member that has reached the goal waits, even if another one of this rank has not.
    bool called = false;
    for (const CountedCall& call : next) {
      if (call.key != goal.key) continue;
      // A rank learns that it is a member only when it comes to its first call.
      const auto own = counters_.find({call.key, call.member});
      if (own == counters_.end() || own->second.count < goal.count) return true;
      called = true;
    }
    return !called && std::any_of(counters_.lower_bound({goal.key, 0}),
                                  counters_.upper_bound({goal.key, UINT32_MAX}),
                                  [&](const auto& own) { return own.second.count < goal.count; });
  });
}

bool CutPosition::is_needed(std::span<const CountedCall> next) const {
  if (!round_) return false;
  return std::any_of(next.begin(), next.end(), [&](const CountedCall& call) {
    const auto own = counters_.find({call.key, call.member});
    const uint64_t count = own == counters_.end() ? 0 : own->second.count;
    return std::any_of(
        round_->targets.begin(), round_->targets.end(),
        [&](const msg::Counter& goal) { return goal.key == call.key && count < goal.count; });
  });
}

void CutPosition::enter(std::span<const CountedCall> calls) {
  has_called_ = true;
  for (const CountedCall& call : calls) {
    msg::Counter& counter = counters_[{call.key, call.member}];
    counter = {.key = call.key, .count = counter.count + 1, .members = call.members};
  }
}

std::vector<msg::Counter> CutPosition::counters() const {
  std::vector<msg::Counter> all;
  all.reserve(counters_.size());
  for (const auto& [key, counter] : counters_) all.push_back(counter);
  return all;
}

msg::Position CutPosition::report(bool waiting) const {
  return {.cut = round_->cut, .round = round_->round, .counters = counters(), .waiting = waiting};
}

}  // namespace reprise
