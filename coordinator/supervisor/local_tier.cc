#include "coordinator/supervisor/local_tier.h"

#include <unistd.h>

#include <filesystem>

#include "checkpoint/store/layout.h"
#include "common/base/files.h"
#include "common/base/privacy.h"
#include "common/protocol/job_paths.h"

namespace reprise {

namespace fs = std::filesystem;

Status check_local_directory(const std::string& path) {
  constexpr const char* kRemedy = "name a writable directory with --local-dir";
  if (const Status made = make_directories(path); !made) return Error{made.error().cause, kRemedy};
  if (access((path + "/.").c_str(), R_OK | W_OK | X_OK) != 0)
    return errno_error("cannot write in " + path, kRemedy);
  return {};
}

Status link_local_tier(const JobIdentity& job, const std::string& local_directory) {
  const StoreLayout layout(real_file_system(), JobPaths(job.directory).store());
  const std::string link = layout.local_link();
  std::error_code error;
  const fs::path folder = fs::canonical(local_directory, error) / ("reprise-" + job.id);
  if (error) return Error{"cannot find " + local_directory + ": " + error.message()};
  const fs::path linked = fs::read_symlink(link, error);
  if (!error && linked != folder && fs::exists(linked, error)) {
    return Error{"the job keeps checkpoints in " + linked.string(),
                 "use --local-dir " + linked.parent_path().string() +
                     ", or move that folder into " + local_directory};
  }
  REPRISE_TRY(layout.files().make_directory(folder));
  REPRISE_TRY(check_private(folder, "--local-dir"));
  REPRISE_TRY(sync_directory(folder.parent_path()));
  if (linked == folder) return {};
  REPRISE_TRY(layout.make_folders());
  REPRISE_TRY(layout.files().remove(link));
  if (symlink(folder.c_str(), link.c_str()) != 0) return errno_error("cannot make " + link);
  return layout.sync(layout.pack_folder());
}

bool has_local_tier(const JobIdentity& job) {
  std::error_code error;
  return fs::is_symlink(
      StoreLayout(real_file_system(), JobPaths(job.directory).store()).local_link(), error);
}

}  // namespace reprise
