// What a campaign has found, as a table, as JSON and as JUnit XML.
#pragma once

#include <string>
#include <vector>

#include "cli/chaos/fates.h"

namespace reprise::cli::chaos {

struct RunFinding {
  Schedule schedule;
  std::vector<Fate> fates;
  double seconds = 0;
  std::string failure;  // Empty if the run gave the undisturbed result.

  // Of a failure: the fewest faults that still bring one, and that run.
  Schedule shrunk;
  std::string shrunk_failure;
  std::string command;
  std::string directory;
};

struct Findings {
  uint64_t seed = 0;
  int status = 0;  // Of the undisturbed job.
  // Why no fault was tried: the undisturbed runs gave nothing to compare with.
  std::string unfit;
  std::string directory;  // Of those runs, if they are kept.
  bool varies = false;
  bool interrupted = false;
  std::vector<RunFinding> runs;

  // "passed", "failed", "varies", "interrupted" or "nothing_fired".
  [[nodiscard]] std::string result() const;
};

[[nodiscard]] std::string as_table(const Findings& findings);
[[nodiscard]] std::string as_json(const Findings& findings);
[[nodiscard]] std::string as_junit(const Findings& findings);

}  // namespace reprise::cli::chaos
