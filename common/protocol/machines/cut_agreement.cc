#include "common/protocol/machines/cut_agreement.h"

#include <algorithm>
#include <utility>

namespace reprise::coordinator {

bool counters_agree(const std::vector<std::vector<msg::Counter>>& by_rank) {
  struct Tally {
    msg::Counter first;
    uint32_t ranks = 0;
  };
  std::map<uint64_t, Tally> tallies;
  for (const auto& counters : by_rank) {
    for (const msg::Counter& counter : counters) {
      Tally& tally = tallies.try_emplace(counter.key, Tally{counter}).first->second;
      if (tally.first != counter) return false;
      ++tally.ranks;
    }
  }
  return std::all_of(tallies.begin(), tallies.end(), [](const auto& entry) {
    return entry.second.ranks == entry.second.first.members;
  });
}

std::optional<msg::Converge> CutAgreement::update(uint32_t rank, const msg::Position& position,
                                                  Deadline now) {
  counters_[rank] = position.counters;
  const Answer before = std::exchange(answers_[rank], {position.round, position.waiting});
  waiting_ += position.waiting - before.waiting;
  answered_ += (position.round == round_) - (before.round == round_);
  const bool any_waits = waiting_ != 0;
  waiting_since_ = any_waits ? std::min(waiting_since_, now) : Deadline::max();
  if (aiming_ || !any_waits) {
    release_time_ = Deadline::max();
  } else if (release_time_ == Deadline::max()) {
    release_time_ = now + patience_;
  }

  bool raised = false;
  for (const msg::Counter& counter : position.counters) {
    msg::Counter& target = targets_[counter.key];
    if (counter.count <= target.count) continue;
    target = counter;
    raised = true;
  }
  if (!raised) return std::nullopt;
  return next_round(false);
}

std::optional<msg::Converge> CutAgreement::tick(Deadline now) {
  if (now < release_time_) return std::nullopt;
  release_time_ = Deadline::max();
  patience_ *= 2;
  for (Answer& answer : answers_) answer.waiting = false;
  waiting_ = 0;
  return next_round(true);
}

bool CutAgreement::agreed() const {
  const int64_t ranks = std::ssize(answers_);
  return answered_ == ranks && (waiting_ == ranks || !aiming_) && counters_agree(counters_);
}

std::vector<uint32_t> CutAgreement::laggards() const {
  std::vector<uint32_t> behind;
  std::vector<uint32_t> not_waiting;  // A rank does not list a call that it has never entered.
  for (uint32_t rank = 0; rank < answers_.size(); ++rank) {
    const bool below_target = std::any_of(
        counters_[rank].begin(), counters_[rank].end(),
        [&](const msg::Counter& own) { return own.count < targets_.at(own.key).count; });
    if (below_target || answers_[rank].round != round_) behind.push_back(rank);
    if (!answers_[rank].waiting) not_waiting.push_back(rank);
  }
  return behind.empty() ? not_waiting : behind;
}

msg::Converge CutAgreement::next_round(bool release) {
  msg::Converge converge{.cut = cut_, .round = ++round_, .release = release};
  answered_ = 0;
  for (const auto& [key, target] : targets_) converge.targets.push_back(target);
  return converge;
}

}  // namespace reprise::coordinator
