#include "common/protocol/run_claim.h"

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/protocol/job_paths.h"

namespace reprise {

Result<uint64_t> claim_job(const std::string& job_directory) {
  const uint64_t claim = random_u64();
  REPRISE_TRY(publish_file(JobPaths(job_directory).claim(), bytes_of(std::to_string(claim))));
  return claim;
}

bool has_lost_claim(const std::string& job_directory, uint64_t claim) {
  const Result<std::string> latest = read_file(JobPaths(job_directory).claim());
  return latest && *latest != std::to_string(claim);
}

}  // namespace reprise
