// Ties a job to its folder in node-local storage.
#pragma once

#include "coordinator/supervisor/job_directory.h"

namespace reprise {

// Makes the directory if need be. Touches no job.
Status check_local_directory(const std::string& path);
// Refuses to let go of another folder that still exists, since checkpoints may need it.
Status link_local_tier(const JobIdentity& job, const std::string& local_directory);
// From this run or an earlier one.
[[nodiscard]] bool has_local_tier(const JobIdentity& job);

}  // namespace reprise
