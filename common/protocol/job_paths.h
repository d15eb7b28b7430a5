// The paths in a job directory that more than one process must agree on.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace reprise {

class JobPaths {
 public:
  explicit JobPaths(std::string directory) : directory_(std::move(directory)) {}

  [[nodiscard]] const std::string& directory() const { return directory_; }
  // Packs and manifests.
  [[nodiscard]] std::string store() const { return directory_ + "/store"; }
  // The journal that rolls the application's files back.
  [[nodiscard]] std::string file_journal() const { return directory_ + "/files"; }

  [[nodiscard]] std::string event_log() const { return directory_ + "/events.jsonl"; }
  [[nodiscard]] std::string catalog() const { return directory_ + "/catalog"; }
  [[nodiscard]] std::string claim() const { return directory_ + "/run.claim"; }

  // The job's own copy of the files of Reprise that its processes map.
  [[nodiscard]] std::string runtime() const { return directory_ + "/reprise-runtime"; }

  // The first rank's stdin, if the job was given any.
  [[nodiscard]] std::string input() const { return directory_ + "/stdin"; }

  // Agents make these and append to them. The coordinator cuts them back before each Start.
  [[nodiscard]] std::string output() const { return directory_ + "/output"; }
  [[nodiscard]] std::string stdout_file(uint32_t rank) const { return of(rank, "stdout"); }
  [[nodiscard]] std::string stderr_file(uint32_t rank) const { return of(rank, "stderr"); }
  [[nodiscard]] std::string verdict_file(uint32_t rank) const { return of(rank, "verdicts"); }
  // How many of their lines have been shown.
  [[nodiscard]] std::string delivered() const { return output() + "/delivered"; }

  // Traces, and what the cost model knows. None of it is needed to resume.
  [[nodiscard]] std::string profile() const { return output() + "/profile"; }

  // A symbolic link that names the socket of the rank's current agent. The application reads it
  // without opening anything, so it can look for its agent while it is being snapshotted.
  [[nodiscard]] std::string agent_link(uint32_t rank) const { return of(rank, "agent"); }
  // Beside it, once the rank's agent has had a SIGTERM.
  static constexpr const char* kSignalledSuffix = "-signalled";
  // Likewise, a folder with a symbolic link from each old address of a listener to its new one.
  static constexpr const char* kRoutesSuffix = "-routes";

 private:
  [[nodiscard]] std::string of(uint32_t rank, const char* what) const {
    return output() + "/rank-" + std::to_string(rank) + "." + what;
  }

  std::string directory_;
};

}  // namespace reprise
