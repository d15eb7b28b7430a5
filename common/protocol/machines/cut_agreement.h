// The rounds by which ranks come to a point where none is inside a call that another has not
// entered. Targets only rise, and the wait before a release doubles, so a rank that is merely slow
// catches up in the end.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/base/types.h"
#include "common/protocol/job.h"

namespace reprise::coordinator {

// Whether, for every key, exactly `members` ranks list it, all with the same count.
[[nodiscard]] bool counters_agree(const std::vector<std::vector<msg::Counter>>& by_rank);

class CutAgreement {
 public:
  CutAgreement(uint64_t cut, uint32_t ranks) : cut_(cut), counters_(ranks), answers_(ranks) {}

  // Each of these gives the round to send to all ranks, if a new one begins.
  // While ranks are `aiming` at a point of the step, all must wait there, and none is released.
  msg::Converge begin(bool aiming = false) {
    aiming_ = aiming;
    return next_round(false);
  }
  std::optional<msg::Converge> update(uint32_t rank, const msg::Position& position, Deadline now);
  std::optional<msg::Converge> tick(Deadline now);

  [[nodiscard]] bool agreed() const;
  [[nodiscard]] Deadline release_time() const { return release_time_; }
  // Since when some rank has been waiting, or max() if none is.
  [[nodiscard]] Deadline waiting_since() const { return waiting_since_; }
  // The ranks that the others are waiting for.
  [[nodiscard]] std::vector<uint32_t> laggards() const;

 private:
  struct Answer {
    uint32_t round = 0;
    bool waiting = false;
  };

  msg::Converge next_round(bool release);

  uint64_t cut_;
  uint32_t round_ = 0;
  bool aiming_ = false;
  std::map<uint64_t, msg::Counter> targets_;
  std::vector<std::vector<msg::Counter>> counters_;
  std::vector<Answer> answers_;
  // Of those, so that no answer takes a look at all the others.
  int64_t answered_ = 0;  // This round.
  int64_t waiting_ = 0;
  Clock::duration patience_ = std::chrono::milliseconds(20);
  Deadline waiting_since_ = Deadline::max();
  Deadline release_time_ = Deadline::max();
};

}  // namespace reprise::coordinator
