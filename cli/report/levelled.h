// The directory of `reprise profile`: a job for each run of the command, and their joint report.
#pragma once

#include <array>
#include <string>

#include "cli/report/document.h"
#include "common/protocol/job.h"

namespace reprise::cli {

struct LevelledRun {
  const char* name;
  msg::ProfileMode mode;
};

// Each records one level more than the one before. None takes a checkpoint.
inline constexpr std::array<LevelledRun, 5> kLevelledRuns{
    {{"off", msg::ProfileMode::kOff},
     {"job", msg::ProfileMode::kJob},
     {"ranges", msg::ProfileMode::kRanges},
     {"calls", msg::ProfileMode::kCalls},
     {"kernels", msg::ProfileMode::kKernels}}};
inline constexpr LevelledRun kCheckpointRun{"checkpoints", msg::ProfileMode::kSampled};

[[nodiscard]] std::string run_directory(const std::string& directory, const LevelledRun& run);
[[nodiscard]] bool holds_a_profile(const std::string& directory);
// Until it is marked as complete, a profile is not reported: its runs could be of two commands.
Status mark_profile(const std::string& directory, bool complete);

// Fills the document, and gives the run that has every level.
Result<JobProfile> describe_profile(const std::string& directory, Document& document);

}  // namespace reprise::cli
