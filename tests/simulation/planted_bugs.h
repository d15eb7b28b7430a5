// Protocol bugs that show what the simulation can find. Each is made at the edge of a machine, by
// changing what goes in or comes out, so that the product knows nothing of them.
#pragma once

#include <array>

#include "common/protocol/machines/coordinator_machine.h"

namespace reprise::simulation {

enum class Bug {
  kNone,
  kUncountedCommunicator,
  kNoRelease,
  kNoDrain,
  kResumeBeforeJournal,
  kIgnoredSaveError,
  kIgnoredCommitError,
  kIgnoredDeviceError,
  kStaleEpoch,
  kMixedRestore,
  kReusedCutId,
  kNoDeadline,
  kNoRepeatAfterTakeover,
};

struct PlantedBug {
  Bug bug;
  const char* name;
};

inline constexpr auto kPlantedBugs = std::to_array<PlantedBug>({
    {Bug::kUncountedCommunicator, "uncounted-communicator"},
    {Bug::kNoRelease, "no-release"},
    {Bug::kNoDrain, "no-drain"},
    {Bug::kResumeBeforeJournal, "resume-before-journal"},
    {Bug::kIgnoredSaveError, "ignored-save-error"},
    {Bug::kIgnoredCommitError, "ignored-commit-error"},
    {Bug::kIgnoredDeviceError, "ignored-device-error"},
    {Bug::kStaleEpoch, "stale-epoch"},
    {Bug::kMixedRestore, "mixed-restore"},
    {Bug::kReusedCutId, "reused-cut-id"},
    {Bug::kNoDeadline, "no-deadline"},
    {Bug::kNoRepeatAfterTakeover, "no-repeat-after-takeover"},
});

class Tamperer {
 public:
  explicit Tamperer(Bug bug) : bug_(bug) {}

  [[nodiscard]] bool plants(Bug bug) const { return bug == bug_; }
  void alter(coordinator::Input& input) const;
  void alter(coordinator::Effect& effect);
  [[nodiscard]] coordinator::Inheritance alter(coordinator::Inheritance inheritance) const;
  [[nodiscard]] Deadline alter(Deadline next_tick, coordinator::Phase phase) const;

 private:
  void alter(msg::Report& report) const;

  const Bug bug_;
  uint64_t epoch_ = 0;
  bool has_adopted_ = false;  // With its last command.
  msg::RankImage base_;       // Of rank 0's last save.
};

}  // namespace reprise::simulation
