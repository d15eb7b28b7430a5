// Takes the job once from start to end under `reprise run`, which it runs again as a scheduler
// would. None of its processes is left.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/chaos/fates.h"
#include "cli/chaos/leftovers.h"
#include "cli/chaos/workspace.h"

namespace reprise::cli::chaos {

struct RunRequest {
  Schedule schedule;
  std::map<std::string, std::string> options;  // Of `run`.
  std::optional<Clock::duration> limit;
  int expected_status = 0;
};

struct Run {
  RunFolder folder;
  int status = 0;
  // Whether that status is the application's, and not that of a failure or a stop of Reprise.
  bool has_own_status = false;
  std::string trouble;  // It overran its limit, or left something behind.
  size_t starts = 1;    // Of an unprotected application.
  std::vector<Fate> fates;
  double seconds = 0;
};

class Runner {
 public:
  Runner(const ChaosFlags& flags, Children& children, Workspace& workspace, std::string program);

  // Once the children have been asked to stop, what these return means nothing.
  Result<Run> run(const RunRequest& request);
  // What --check has against the run, or nothing.
  Result<std::string> check(const RunFolder& run, const RunFolder& reference, uint32_t ranks);

 private:
  [[nodiscard]] ChildSpec spec_for(const RunRequest& request, const RunFolder& folder) const;
  // Nothing if it had to be ended.
  Result<std::optional<int>> execute(ChildSpec spec, const std::string& input,
                                     const RunFolder& folder, Deadline deadline);
  // Each takes in the job's events, and says whether it is to be started again.
  Result<bool> follow_protected(Run& run) const;
  Result<bool> follow_unprotected(Run& run, RunRequest& request) const;

  const ChaosFlags& flags_;
  Children& children_;
  Workspace& workspace_;
  std::string program_;
  Leftovers leftovers_;
};

// The last line that `run` or the job wrote to stderr.
[[nodiscard]] std::string last_words(const RunFolder& folder);

}  // namespace reprise::cli::chaos
