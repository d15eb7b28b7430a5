// What a job's event log records. Everything that one run must know of earlier ones is here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/job.h"

namespace reprise {

inline constexpr int kExitRunAgain = 75;
inline constexpr int kExitOurFailure = 125;
// Under another launcher, what each `run` tells its agent of the job that it was asked for.
inline constexpr const char* kJobMarkVariable = "REPRISE_JOB_MARK";

enum class EventKind {
  kStarted,
  kInjected,
  kCommitted,
  kAbandoned,
  kRecovery,
  kFinished,
  kTakeover
};
enum class RecoveryRung { kReexecute, kRollback, kRelaunch };

// How one launch of a job ended.
enum class Outcome {
  kCompleted,
  kFailed,   // With the application's own status.
  kRefused,  // Reprise could not go on.
  kStopped,
  kLost,  // An agent or the launcher has gone: relaunch.
};

// When the coordinator began something. It ends where the next begins.
struct PhaseStart {
  std::string name;
  double unix_seconds = 0;
};

// Times are those of the slowest rank.
struct CheckpointCosts {
  double hash_seconds = 0;
  double dump_seconds = 0;
  double resume_seconds = 0;
  double wait_seconds = 0;  // For unsaved chunks, after the job had resumed.
  double save_seconds = 0;  // From the snapshot to the commit.
  bool stopped = false;     // So the job was held for all of that.

  // What the cost model said beforehand, where it could.
  bool recipes_allowed = false;
  std::optional<uint64_t> step_position;
  std::optional<uint64_t> written_bytes;  // By footprints alone.
  std::optional<uint64_t> predicted_bytes;
  std::optional<double> predicted_stall_seconds;  // With the wait.
};

struct JobEvent {
  EventKind kind{};
  double unix_seconds = 0;  // Set by whoever writes the log.
  uint64_t epoch = 0;
  uint64_t checkpoint = 0;  // 0: the beginning.
  std::optional<uint32_t> rank;
  std::string text;  // The fault, the reason, or the injection's name.

  // Summed over ranks: where the job stands, and the effort since the event before.
  msg::LaunchCounts launches;
  msg::Effort effort;
  std::vector<PhaseStart> phases;  // Those begun since the event before.

  RecoveryRung rung{};  // kRecovery.
  std::string corrupting_device;
  uint64_t lost_launches = 0;

  msg::SavedBytes saved;  // kCommitted.
  double stall_seconds = 0;
  msg::Tier tier{};
  CheckpointCosts costs;

  Outcome outcome{};  // kFinished.
  int status = 0;
};

}  // namespace reprise
