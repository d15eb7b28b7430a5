// All that goes into the coordinator's state machine, and all that comes out.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/base/result.h"
#include "common/protocol/job.h"
#include "common/protocol/job_event.h"

namespace reprise::coordinator {

struct StartPoint {
  uint64_t checkpoint = 0;
  std::vector<msg::RankImage> images;  // One for each rank, or none for the beginning.
  // The newest checkpoint up to this one in the job's tier, and the newest without a recipe too.
  uint64_t in_job = 0;
  uint64_t anchor = 0;
};

struct CutRequest {
  uint64_t cut = 0;
  uint64_t in_job = 0;  // As in StartPoint.
  uint64_t anchor = 0;
  Clock::duration since_last{};
};

// How a checkpoint is to be taken. Without advice it is taken anywhere, whole, in the job's tier.
struct CutAdvice {
  std::vector<uint64_t> step_launches;  // One for each rank, or none.
  std::vector<msg::Aim> aims;           // Likewise.
  Clock::duration patience{};           // With ranks that do not get there.
  Clock::duration longest_wait{};       // Of one that has, which may be what holds the others up.
  bool aims_in_a_hurry = false;         // Getting there takes less time than it saves.
  std::optional<double> recipe_bytes_per_operation;
  msg::Tier tier = msg::Tier::kJob;
  msg::Tier tier_in_grace = msg::Tier::kJob;  // In its place, if a preemption comes unplanned.
  bool stores_all = false;                    // Even chunks that are unchanged.
};

namespace input {

struct Tick {};
struct Joined {
  uint32_t rank;
  uint64_t epoch = 0;  // The latest that another coordinator has begun with it.
};
struct Reported {
  uint32_t rank;
  msg::Report report;
};
struct Lost {
  std::string what;
  std::optional<uint32_t> rank;
};
struct CheckpointWanted {
  bool stop = false;     // If the checkpoint fails, the job runs on.
  bool by_user = false;  // It then goes to the job's tier.
};
// The job stops, even if its checkpoint fails.
struct Preempted {
  std::string cause = "preempted";
  bool planned = false;
};
struct TimeUp {};  // The plan's limit.
struct Prepared {
  Result<StartPoint> point;
};
struct JournalBegun {
  uint64_t cut;
  Status status;
};
struct Committed {
  uint64_t cut;
  Status status;
};

}  // namespace input

using Input = std::variant<input::Tick, input::Joined, input::Reported, input::Lost,
                           input::CheckpointWanted, input::Preempted, input::TimeUp,
                           input::Prepared, input::JournalBegun, input::Committed>;

// Effects on the disk must be carried out in the order given.
namespace effect {

struct Send {
  uint32_t rank;
  msg::Command command;
};
struct Say {
  std::string line;
};
struct Record {
  JobEvent event;
};
// Put files and output back to the newest usable checkpoint. Answered by Prepared.
struct Prepare {
  uint64_t below = std::numeric_limits<uint64_t>::max();  // This one could not be restored.
  bool first = false;                                     // The job has never run.
  uint64_t shuns_from = 0;  // An older one than this is taken, if there is any.
  bool only_looks = false;  // The job runs, so nothing is put back.
};
struct ReserveCut {
  uint64_t cut;
};
// Answered by JournalBegun.
struct BeginJournal {
  uint64_t cut;
};
// Answered by Committed.
struct Commit {
  uint64_t epoch;
  StartPoint point;
  Clock::duration stall;
  msg::Tier tier;
};
// Answers the requests that this cut serves.
struct CutEnded {
  uint64_t cut;
  std::string error;
};
// An injection.
struct Die {};
// The last effect. `event` is to be recorded, and its text said, once the job's output has been
// delivered.
struct End {
  JobEvent event;
};

}  // namespace effect

using Effect =
    std::variant<effect::Send, effect::Say, effect::Record, effect::Prepare, effect::ReserveCut,
                 effect::BeginJournal, effect::Commit, effect::CutEnded, effect::Die, effect::End>;

}  // namespace reprise::coordinator
