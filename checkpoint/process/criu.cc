#include "checkpoint/process/criu.h"

#include <fmt/core.h>
#include <unistd.h>

#include <optional>
#include <sstream>

#include "checkpoint/process/init_process.h"
#include "checkpoint/process/process_tree.h"
#include "common/base/environment.h"
#include "common/base/files.h"
#include "common/base/install_prefix.h"
#include "common/base/random.h"

namespace reprise {
namespace {

constexpr auto kProbeTimeout = std::chrono::seconds(60);

bool is_program(const std::string& path) { return access(path.c_str(), X_OK) == 0; }

std::optional<Criu> find_in_path(const std::string& name) {
  std::istringstream folders(fmt::format("{}:/usr/local/sbin:/usr/sbin", variable("PATH")));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = fmt::format("{}/{}", folder, name);
    if (folder.starts_with('/') && is_program(path)) return Criu::at(std::move(path));
  }
  return std::nullopt;
}

std::optional<Criu> find_private() {
  const Result<std::string> path = installed_part("libexec/reprise/criu/criu");
  return path && is_program(*path) ? std::optional(Criu::at(*path)) : std::nullopt;
}

std::string criu_remedy() {
  const Result<std::string> fetcher = installed_part("libexec/reprise/fetch-criu");
  return fmt::format("install CRIU 4.1 or later and name it in REPRISE_CRIU; on Debian, {}",
                     fetcher ? fmt::format("`{} DIR` unpacks one as DIR/criu", *fetcher)
                             : "deploy/setup.sh fetches one");
}

Status dump_and_restore(const Criu& criu, const std::string& image_dir) {
  const Deadline deadline = Clock::now() + kProbeTimeout;
  const ProcessSpec spec{.argv = {REPRISE_TRY(installed_part(kInitProgram)), kIdleArgument},
                         .working_directory = "/"};
  const auto original = REPRISE_TRY(ProcessTree::start(spec, {}));
  REPRISE_TRY(original->dump(criu, image_dir, deadline));
  const auto restored = REPRISE_TRY(ProcessTree::restore(criu, image_dir, {}, deadline));
  if (restored->ended()) return Error{"the process that CRIU restored died at once"};
  return {};
}

}  // namespace

Result<Criu> Criu::locate() {
  if (const std::string named = variable("REPRISE_CRIU"); !named.empty()) {
    if (named.find('/') == std::string::npos) {
      if (std::optional<Criu> found = find_in_path(named)) return *found;
    } else if (is_program(named)) {
      return at(named);
    }
    return Error{"REPRISE_CRIU names " + named + ", which is not a program",
                 "set it to the path of criu, or unset it"};
  }
  const std::optional<Criu> system = find_in_path("criu");
  const std::optional<Criu> unpacked = find_private();
  const std::string temporary = variable("TMPDIR");
  if (system && (!unpacked || probe_snapshots(*system, temporary.empty() ? "/tmp" : temporary))) {
    return *system;
  }
  if (unpacked) return *unpacked;
  return Error{"CRIU is not installed", criu_remedy()};
}

Status probe_snapshots(const Criu& criu, const std::string& scratch_dir) {
  const std::string image_dir = fmt::format("{}/reprise-probe-{:x}", scratch_dir, random_u64());
  REPRISE_TRY(make_directories(image_dir));
  const Status probed = dump_and_restore(criu, image_dir);
  Status removed = remove_tree(image_dir);
  if (probed) return removed;
  Error error = probed.error();
  if (error.remedy.empty()) {
    error.remedy = fmt::format("{}; start a container with --privileged", criu_remedy());
  }
  return error;
}

}  // namespace reprise
