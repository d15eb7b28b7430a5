// Decides when regions are not worth their waits.
//
// A region among operations that cannot join it costs two waits for the device, and each empties a
// GPU's pipeline. After a few short ones in a row there is a pause, in which none is opened. Pauses
// double while regions stay short, and halve when they are long. Only counts of operations go in,
// so the same operations give the same pauses.
#pragma once

#include <algorithm>
#include <cstdint>

namespace reprise::interceptor {

class BackOff {
 public:
  [[nodiscard]] bool is_pausing() const { return pause_left_ != 0; }

  void note_operation(bool joined_a_region) {
    pause_left_ -= is_pausing();
    if (!joined_a_region || ++joined_ % kLongRun != 0) return;
    short_runs_ = 0;
    next_pause_ = std::max(next_pause_ / 2, kLeastPause);
  }

  // An operation could not join the open region, and the device was waited for.
  void note_interruption() {
    if (joined_ < kLongRun && ++short_runs_ >= kMostShortRuns) {
      pause_left_ = next_pause_;
      next_pause_ = std::min(2 * next_pause_, kMostPause);
    }
    joined_ = 0;
  }

 private:
  static constexpr uint64_t kLongRun = 32;
  static constexpr uint64_t kMostShortRuns = 4;
  static constexpr uint64_t kLeastPause = 64;
  static constexpr uint64_t kMostPause = 4096;

  uint64_t joined_ = 0;  // Since the last interruption.
  uint64_t short_runs_ = 0;
  uint64_t pause_left_ = 0;
  uint64_t next_pause_ = kLeastPause;
};

}  // namespace reprise::interceptor
