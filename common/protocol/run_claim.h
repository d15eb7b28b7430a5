// Which `run` may change a job's directory. The directory's lock keeps a second one out, but a
// shared file system may lose that lock, or keep it for each host apart. So the latest run also
// leaves its name there, and an earlier one that comes back late looks before each change.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace reprise {

inline constexpr const char* kOustedText = "another run has taken the job over, so this one ends";

// Gives the name that it has left.
Result<uint64_t> claim_job(const std::string& job_directory);
// A disk's error is no proof of it.
[[nodiscard]] bool has_lost_claim(const std::string& job_directory, uint64_t claim);

}  // namespace reprise
