// A job's own copy of the files of Reprise that its processes map. A restore needs those very
// files at the same paths, so with the copy the installation is free to be replaced or moved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/store/manifest.h"
#include "common/base/result.h"
#include "common/protocol/job_paths.h"

namespace reprise {

// What runtime.json holds.
struct JobRuntime {
  std::string version;  // Of the Reprise that it came from.
  std::string commit;
  uint32_t link_version = 0;
  std::vector<msg::CodeFile> files;  // Their paths are below the folder.

  // Nothing for a job that has no copy.
  static Result<std::optional<JobRuntime>> read(const JobPaths& paths);
};

// The files of the job's copy that a checkpoint maps, by their paths below that folder. None if the
// job runs from an installation.
std::vector<msg::CodeFile> runtime_mapped_by(const msg::Manifest& manifest, const JobPaths& paths);

// The paths of those of `files` that `folder` lacks, or has with other bytes.
std::vector<std::string> lacking_in(const std::string& folder,
                                    const std::vector<msg::CodeFile>& files);

// The folder that the job is to run from. A job with checkpoints keeps its copy, which is checked,
// and mended if this build has the same files. Another gets a new one, with `device_folder` if that
// is not empty. Where no copy can be made or run, it says so, and gives the installation's folder.
Result<std::string> provide_runtime(const JobPaths& paths, const std::string& device_folder,
                                    bool has_checkpoints);

}  // namespace reprise
