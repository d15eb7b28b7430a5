// Tells a hung job from a slow one, and names the rank that the others wait for. No I/O or clock.
//
// Time counts only while no rank works at all. How much of it makes a hang depends on how sure the
// evidence is: a rank that sleeps by a timer, or waits for input, may mean to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/types.h"
#include "common/protocol/job.h"

namespace reprise::coordinator {

struct Hang {
  uint32_t rank = 0;
  msg::Activity activity{};  // Of that rank. If it waits, so do all.
  std::string text;
};

class HangWatch {
 public:
  static constexpr std::chrono::seconds kLeastDefault{60};
  static constexpr int kStepsInDefault = 10;
  static constexpr int kPatienceWithSleepers = 10;

  // Without a `timeout` it follows the job's steps.
  HangWatch(uint32_t ranks, std::optional<Clock::duration> timeout)
      : timeout_(timeout), activities_(ranks), working_(ranks) {}

  void note(uint32_t rank, msg::Activity activity);
  void note_step(Clock::duration length) { longest_step_ = std::max(longest_step_, length); }
  // The job begins anew.
  void restart();
  // Gives no verdict until some rank has worked again.
  void tolerate() { tolerating_ = true; }

  // Time in which the job was free to run.
  void pass(Clock::duration time);
  [[nodiscard]] bool is_quiet() const { return working_ == 0; }
  // Whether a checkpoint taken now may hold a hang, and could push a good one out.
  [[nodiscard]] bool is_suspect() const;
  void note_checkpoint() { saved_this_quiet_ = is_quiet(); }
  [[nodiscard]] std::optional<Hang> verdict(std::span<const msg::Progress> ranks) const;

 private:
  [[nodiscard]] bool any(msg::Activity activity) const;
  [[nodiscard]] Clock::duration timeout() const;

  std::optional<Clock::duration> timeout_;
  std::vector<msg::Activity> activities_;
  size_t working_;
  Clock::duration quiet_{};
  Clock::duration longest_step_{};
  bool tolerating_ = false;
  bool saved_this_quiet_ = false;
};

}  // namespace reprise::coordinator
