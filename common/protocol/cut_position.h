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
  void end_cut() { round_.reset(); }
  [[nodiscard]] bool converging() const { return round_.has_value(); }

  // While the coordinator aims at a point of the step, a rank waits only there.
  [[nodiscard]] bool aims() const { return round_ && round_->aim.period != 0; }
  // Whether a rank that has made these launches is there, before the next one or before a call.
  [[nodiscard]] bool is_at_aim(uint64_t launches, bool is_launch) const;
  // The first launch from this one on before which it could be.
  [[nodiscard]] uint64_t next_aim(uint64_t launch) const;
  void note_call_after(uint64_t launches) { launches_at_call_ = launches; }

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
  std::optional<uint64_t> launches_at_call_;
};

}  // namespace reprise
