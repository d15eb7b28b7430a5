// Judges what one rank is doing, for the coordinator's watch for hangs. In doubt, it works.
#pragma once

#include <optional>

#include "agent/process_signs.h"
#include "common/base/function_ref.h"
#include "common/protocol/rank.h"

namespace reprise {

class ActivityJudge {
 public:
  // What the agent knows without asking anybody.
  struct Known {
    uint64_t steps = 0;  // Launches, collectives and messages so far.
    bool held = false;   // For a cut.
    bool in_mpi = false;
    bool connected = false;
    std::string proc_folder;
  };

  [[nodiscard]] msg::Activity activity() const { return activity_; }
  // Call it a few times a second. `probe` asks the interceptor for a Pulse.
  void look(const Known& known, FunctionRef<void()> probe, Deadline now);
  void note(msg::Pulse pulse) { pulse_ = pulse; }
  // The processes have been frozen or replaced, or soon will be.
  void forget_processes();

 private:
  [[nodiscard]] msg::Activity judge(const Known& known, const ProcessSigns& signs,
                                    Clock::duration time) const;

  msg::Activity activity_ = msg::Activity::kWorking;
  uint64_t steps_ = 0;
  Deadline looked_{};
  std::optional<ProcessSigns> signs_;  // At that time.
  bool probed_ = false;
  std::optional<msg::Pulse> pulse_;  // The answer to that.
};

}  // namespace reprise
