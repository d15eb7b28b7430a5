// A job's directory: whose it is, and that only one run uses it. A refusal leaves it as it was.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace reprise {

// How a job's checkpoints are made, and so what it takes to restore them.
struct Origin {
  std::string memory;  // Whether the "agent" or the "driver" saves device memory.
  std::string visible_devices;
  // Empty under --no-probes.
  std::string driver;
  std::vector<std::string> device_uuids;
  std::vector<std::string> device_names;
};

// What job.json holds.
struct JobIdentity {
  std::string id;
  std::string directory;  // Absolute, and without links. Checkpoints hold paths under it.
  std::string program;
  std::vector<std::string> command;
  std::string working_directory;
  uint32_t ranks = 0;
  std::string device;
  std::string save;
  Origin origin;
  std::string slurm_job;  // That made it, if one did.
};

// Refuses a directory that holds no job, or one of a newer format.
Result<JobIdentity> read_job_identity(const std::string& directory);

// Refuses a directory, or a part of a job in it, that another user owns or can write.
Status check_job_is_private(const std::string& directory);

// Whether `path` is, or lies in, something that a job keeps in `directory`.
bool belongs_to_job(const std::string& path, const std::string& directory);

// Whether a run holds the directory now.
bool job_is_running(const std::string& directory);

// Keeps runs out for as long as the result lives.
Result<Fd> lock_job_directory(const std::string& directory);

class JobDirectory {
 public:
  // Locks `wanted.directory`, and makes a job there unless it holds this one. With `fresh`, the job
  // that it holds is first moved to set-aside/N, and nothing is deleted.
  static Result<JobDirectory> claim(JobIdentity wanted, bool fresh);

  [[nodiscard]] const JobIdentity& identity() const { return identity_; }
  // For a job that has no checkpoint yet.
  Status begin_with(Origin origin);

 private:
  JobDirectory(Fd lock, JobIdentity identity)
      : lock_(std::move(lock)), identity_(std::move(identity)) {}

  Fd lock_;
  JobIdentity identity_;
};

}  // namespace reprise
