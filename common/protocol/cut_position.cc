#include "common/protocol/cut_position.h"

#include <algorithm>

namespace reprise {

bool CutPosition::is_behind(std::span<const CountedCall> next) const {
  if (!round_) return false;
  return std::any_of(round_->targets.begin(), round_->targets.end(), [&](const msg::Counter& goal) {
    if (const auto own = counters_.find(goal.key); own != counters_.end()) {
      return own->second.count < goal.count;
    }
    // A rank learns that it is a member only when it comes to its first call.
    return std::any_of(next.begin(), next.end(),
                       [&](const CountedCall& call) { return call.key == goal.key; });
  });
}

void CutPosition::enter(std::span<const CountedCall> calls) {
  for (const CountedCall& call : calls) {
    msg::Counter& counter = counters_[call.key];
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
