// Runs a command to its end or its deadline, and keeps what it printed. None of its processes is
// left.
#pragma once

#include <string>

#include "coordinator/supervisor/children.h"

namespace reprise {

inline constexpr const char* kLateWords = "it did not end within";

// For a job of our own: the user's options, and their scheduler's job, are not its.
inline const std::vector<std::string> kApartFromTheUsersJob{
    "REPRISE_CONFIG=none", "SLURM_JOB_ID", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"};

struct Trial {
  std::optional<int> status;  // Nothing if it did not end in time.
  std::string out;
  std::string err;
  std::chrono::seconds limit;

  // Why it went wrong, in one line: how it ended, and the last that it complained of.
  [[nodiscard]] std::string complaint() const;
};

// What to do once we have been asked to stop.
enum class OnStop { kGiveUp, kGoOn };

Trial attempt(Children& children, ChildSpec spec, std::chrono::seconds limit,
              OnStop on_stop = OnStop::kGiveUp);

}  // namespace reprise
