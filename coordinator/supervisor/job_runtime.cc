#include "coordinator/supervisor/job_runtime.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "checkpoint/process/code_files.h"
#include "checkpoint/process/process_tree.h"
#include "checkpoint/store/store.h"
#include "common/base/build_info.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/install_prefix.h"
#include "common/base/log.h"
#include "common/protocol/link_version.h"
#include "coordinator/supervisor/device_choice.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr mode_t kMode = S_IRWXU;  // CRIU compares that too.
constexpr const char* kListing = "/runtime.json";
constexpr const char* kNeeded = " is damaged or missing, and the job's checkpoints need it";
constexpr const char* kDraftSuffix = ".draft";

std::string build_of(const JobRuntime& runtime) {
  return fmt::format("Reprise {} ({})", runtime.version, runtime.commit);
}

bool is_as_listed(const std::string& folder, const msg::CodeFile& listed) {
  const Result<msg::CodeFile> found = identify_code(folder + "/" + listed.path);
  return found && found->size_bytes == listed.size_bytes && found->identity == listed.identity;
}

Status copy_program(const std::string& from, const std::string& to) {
  REPRISE_TRY(make_directories(fs::path(to).parent_path()));
  REPRISE_TRY(publish_file(to, bytes_of(REPRISE_TRY(read_file(from)))));
  return chmod(to.c_str(), kMode) == 0 ? Status() : errno_error("cannot change the mode of " + to);
}

// Links stay links, or a library that is opened under two names would be loaded twice.
Status copy_folder(const fs::path& from, const fs::path& to, const fs::path& below,
                   Json& listed_files) {
  REPRISE_TRY(make_directories(to / below));
  for (const std::string& name : REPRISE_TRY(list_directory(from / below))) {
    const fs::path relative = below / name;
    std::error_code error;
    if (!fs::is_regular_file(from / relative, error)) continue;
    const Result<std::string> target = read_link(from / relative);
    if (target && target->find('/') == std::string::npos) {
      if (symlink(target->c_str(), (to / relative).c_str()) != 0)
        return errno_error("cannot make " + (to / relative).string());
      continue;
    }
    REPRISE_TRY(copy_program(from / relative, to / relative));
    const msg::CodeFile copy = REPRISE_TRY(identify_code(to / relative));
    listed_files.push_back(
        {{"path", relative}, {"size_bytes", copy.size_bytes}, {"hash", copy.identity}});
  }
  return sync_directory(to / below);
}

// The folder appears whole or not at all.
Status make_copy(const JobPaths& paths, const std::string& installed,
                 const std::string& device_folder) {
  const std::string draft = paths.runtime() + kDraftSuffix;
  if (access(paths.runtime().c_str(), F_OK) == 0) {
    REPRISE_TRY(remove_tree(draft));
    if (rename(paths.runtime().c_str(), draft.c_str()) != 0)
      return errno_error("cannot replace " + paths.runtime());
  }
  REPRISE_TRY(remove_tree(draft));
  Json files = Json::array();
  REPRISE_TRY(copy_folder(installed, draft, "", files));
  if (!device_folder.empty()) REPRISE_TRY(copy_folder(installed, draft, device_folder, files));
  if (access((draft + kHolderProgram).c_str(), X_OK) != 0)
    return errno_error("its file system runs no programs");
  const Json listing{
      {"version", version()}, {"commit", commit()}, {"link", kLinkVersion}, {"files", files}};
  REPRISE_TRY(publish_file(draft + kListing, bytes_of(listing.dump(2) + "\n")));
  if (rename(draft.c_str(), paths.runtime().c_str()) != 0)
    return errno_error("cannot make " + paths.runtime());
  return sync_directory(paths.directory());
}

Status check_and_mend(const JobPaths& paths, const JobRuntime& kept, const std::string& installed) {
  const std::string remedy =
      fmt::format("resume with {}, or add --fresh to start from the beginning", build_of(kept));
  if (kept.link_version != kLinkVersion) {
    return Error{fmt::format("the job's checkpoints hold the interceptor of {}, whose link version "
                             "{:#x} this build does not speak",
                             build_of(kept), kept.link_version),
                 remedy};
  }
  for (const msg::CodeFile& file : kept.files) {
    const std::string path = paths.runtime() + "/" + file.path;
    chmod(path.c_str(), kMode);
    if (is_as_listed(paths.runtime(), file)) continue;
    if (!is_as_listed(installed, file)) {
      return Error{path + kNeeded, "put it back, " + remedy};
    }
    REPRISE_TRY(copy_program(installed + "/" + file.path, path));
    say("{} was damaged or missing, and has been copied again", path);
  }
  if (kept.version != version() || kept.commit != commit())
    say("the job keeps the interceptor of {}, which started it", build_of(kept));
  return {};
}

// Of the checkpoints whose manifests can be read.
std::vector<msg::CodeFile> mapped_by_newest(const JobPaths& paths) {
  const Store store(paths.store());
  const Result<std::vector<uint64_t>> ids = store.list();
  for (size_t left = ids ? ids->size() : 0; left > 0; --left) {
    if (const Result<msg::Manifest> manifest = store.read((*ids)[left - 1]))
      return runtime_mapped_by(*manifest, paths);
  }
  return {};
}

}  // namespace

Result<std::optional<JobRuntime>> JobRuntime::read(const JobPaths& paths) {
  const std::string path = paths.runtime() + kListing;
  if (access(path.c_str(), F_OK) != 0) return std::optional<JobRuntime>();
  const Json json = Json::parse(REPRISE_TRY(read_file(path)), nullptr, false);
  try {
    JobRuntime runtime{json.at("version"), json.at("commit"), json.at("link")};
    for (const Json& file : json.at("files"))
      runtime.files.push_back({file.at("path"), file.at("size_bytes"), file.at("hash")});
    return std::optional(std::move(runtime));
  } catch (const Json::exception&) {
    return Error{path + " is damaged", "remove it; the files beside it are then taken as they are"};
  }
}

std::vector<msg::CodeFile> runtime_mapped_by(const msg::Manifest& manifest, const JobPaths& paths) {
  const std::string folder = paths.runtime() + "/";
  std::vector<msg::CodeFile> files;
  for (const msg::RankImage& image : manifest.ranks) {
    for (msg::CodeFile file : image.code) {
      if (!file.path.starts_with(folder)) continue;
      file.path.erase(0, folder.size());
      if (std::ranges::count(files, file) == 0) files.push_back(std::move(file));
    }
  }
  return files;
}

std::vector<std::string> lacking_in(const std::string& folder,
                                    const std::vector<msg::CodeFile>& files) {
  std::vector<std::string> paths;
  for (const msg::CodeFile& file : files) {
    if (!is_as_listed(folder, file)) paths.push_back(folder + "/" + file.path);
  }
  return paths;
}

Result<std::string> provide_runtime(const JobPaths& paths, const std::string& device_folder,
                                    bool has_checkpoints) {
  const std::string installed = REPRISE_TRY(installed_part(kRuntimeFolder));
  if (has_checkpoints) {
    if (const std::optional<JobRuntime> kept = REPRISE_TRY(JobRuntime::read(paths)))
      REPRISE_TRY(check_and_mend(paths, *kept, installed));
    const std::vector<msg::CodeFile> mapped = mapped_by_newest(paths);
    const std::vector<std::string> lacking = lacking_in(paths.runtime(), mapped);
    // The loader would go on without an interceptor that is missing.
    if (lacking.empty())
      return access((paths.runtime() + kInterceptor).c_str(), F_OK) == 0 ? paths.runtime()
                                                                         : installed;
    if (!lacking_in(installed, mapped).empty()) {
      return Error{lacking.front() + kNeeded,
                   "put it back, resume with the build of Reprise that started the job, or add "
                   "--fresh to start from the beginning"};
    }
  }
  const Status copied = make_copy(paths, installed, device_folder);
  if (copied) return paths.runtime();
  (void)remove_tree(paths.runtime() + kDraftSuffix);
  say("the job directory cannot hold a copy of Reprise's libraries: {}; its checkpoints will need "
      "this build to stay in {}",
      copied.error().cause, REPRISE_TRY(install_prefix()));
  return installed;
}

}  // namespace reprise
