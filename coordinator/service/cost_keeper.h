// Watches the coordinator's state machine, and adds to its events what things took, and what the
// cost model had predicted. No I/O.
#pragma once

#include "analysis/profile/cost_model.h"
#include "common/protocol/machines/coordinator_machine.h"

namespace reprise::coordinator {

class CostKeeper {
 public:
  // `last_seen_unix_seconds` is for a job whose last coordinator recorded no end.
  CostKeeper(profile::CostModel model, std::optional<double> last_seen_unix_seconds);

  // After each step of the machine, and before its effects are carried out.
  void observe(const Machine& machine, std::span<const Effect> effects, double unix_seconds);
  void complete(JobEvent& event, const Machine& machine);

  [[nodiscard]] profile::CostModel& model() { return model_; }

 private:
  struct Cut {
    std::vector<msg::Progress> before;
    std::optional<profile::Cost> predicted;
    double began_unix_seconds = 0;
    double saving_unix_seconds = 0;
    bool resumed = false;
    bool recipes_allowed = false;
  };

  [[nodiscard]] CheckpointCosts costs(const JobEvent& event, const Machine& machine) const;

  profile::CostModel model_;
  std::optional<Phase> phase_;
  std::vector<PhaseStart> phases_;
  Cut cut_;  // The latest to reach its snapshot.
};

}  // namespace reprise::coordinator
