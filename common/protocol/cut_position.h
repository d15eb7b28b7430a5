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
};

}  // namespace reprise
