// One rank's part in agreeing on a cut: the counted calls it has entered, and which it may enter
// next. No I/O, clock or threads.
//
// While a cut converges, a rank moves only if it is behind. So once every rank has reached every
// target, none moves again, and the agreement that the coordinator sees stays true.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "common/protocol/counted_call.h"
#include "common/protocol/job.h"

namespace reprise {

class CutPosition {
 public:
  void converge(const msg::Converge& round) { round_ = round; }
  void end_cut();
  [[nodiscard]] bool converging() const { return round_.has_value(); }

  // While the coordinator aims at a point of the step, a rank waits only there.
  [[nodiscard]] bool aims() const { return round_ && !round_->aim.after.empty(); }
  // Only while it aims.
  void note_launch(uint64_t kernel);
  // Whether this rank is there, before its next launch or before a call.
  [[nodiscard]] bool is_at_aim(bool is_launch) const;

  // Whether the cut needs this rank to go on, with `next` as the calls it would enter.
  [[nodiscard]] bool is_behind(std::span<const CountedCall> next) const;
  // Whether one of `next` is itself a call that the cut needs.
  [[nodiscard]] bool is_needed(std::span<const CountedCall> next) const;
  void enter(std::span<const CountedCall> calls);

  [[nodiscard]] std::vector<msg::Counter> counters() const;
  // Only while converging.
  [[nodiscard]] msg::Position report(bool waiting) const;

 private:
  std::map<std::pair<uint64_t, uint32_t>, msg::Counter> counters_;  // By key and member.
  std::optional<msg::Converge> round_;
  std::vector<uint64_t> launched_;  // Since it began to aim.
  bool has_called_ = false;         // Since the last of those.
};

}  // namespace reprise
