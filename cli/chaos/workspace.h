// A campaign's folder, in which each run gets a clean working directory with the job's inputs.
//
// Every run has the same path while it runs, so a job that prints its directory does not vary.
// The folder goes with the object, but for the runs that were kept.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/chaos/chaos.h"

namespace reprise::cli::chaos {

// The parts of one run's folder.
struct RunFolder {
  std::string path;

  [[nodiscard]] std::string work() const { return path + "/work"; }
  // Copies of the files elsewhere that the command names, and that the run wrote; and a mark for
  // each input that it wrote, since an old result among those must not pass for a new one.
  [[nodiscard]] std::string outside() const { return path + "/outside"; }
  [[nodiscard]] std::string local_tier() const { return path + "/local"; }
  [[nodiscard]] std::string log() const { return path + "/log"; }
  [[nodiscard]] std::string job() const { return path + "/job"; }
  // Of an unprotected job's earlier starts, counted from 1.
  [[nodiscard]] std::string earlier_job(size_t start) const {
    return job() + "." + std::to_string(start);
  }
};

class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  Status open(const ChaosFlags& flags);

  // Replaces the run before it.
  Result<RunFolder> begin_run();
  Status end_run();
  // Moves the latest run aside, over any of that name.
  Result<RunFolder> keep_run(const std::string& name);
  // Leaves what has been moved aside to the user.
  void preserve() { preserved_ = true; }

  [[nodiscard]] const std::string& path() const { return path_; }
  // As it must be written in a run's directory.
  [[nodiscard]] const std::vector<std::string>& command() const { return command_; }
  // A file that holds our own stdin.
  [[nodiscard]] std::string input() const;

 private:
  using Times = std::map<std::string, std::filesystem::file_time_type>;

  // When each file at or below these paths was last written.
  static Result<Times> times_under(const std::vector<std::string>& paths);
  [[nodiscard]] RunFolder current() const { return {path_ + "/run"}; }
  Status take_inputs(const ChaosFlags& flags);

  std::string path_;
  std::vector<std::string> command_;
  std::vector<std::string> outside_;  // Absolute paths in the command.
  Times outside_before_;
  Times inputs_before_;
  bool preserved_ = false;
};

}  // namespace reprise::cli::chaos
