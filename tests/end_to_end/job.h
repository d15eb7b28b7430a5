// A test's own folder, and the job that `reprise` runs in it. A test fails if it leaves a process.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/end_to_end/process.h"

namespace reprise::end_to_end {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr int kRunAgain = 75;
constexpr int kOwnFailure = 125;

// Found from this program's own path, so that a copy of the build folder tests itself.
std::string reprise_program();
// Of tests/end_to_end/programs.
std::string program(const std::string& name);

// The example, small. It makes kTrainFirstLaunches launches, and then kTrainStepLaunches a step.
Words train(int steps = 12);
constexpr int kTrainFirstLaunches = 3;
constexpr int kTrainStepLaunches = 11;

std::vector<json> json_lines(const std::string& text);
void PrintTo(const Outcome& outcome, std::ostream* out);

MATCHER_P(ExitedWith, status, "") { return arg.status == status; }
// Reprise itself failed, and said this.
MATCHER_P(RefusedWith, words, "") {
  return arg.status == kOwnFailure && arg.err.find(words) != std::string::npos;
}

class JobTest : public testing::Test {
 protected:
  // What a job leaves for its user: stdout, and the files that it wrote, by name.
  struct Results {
    std::string out;
    std::map<std::string, std::string> files;
  };

  JobTest();
  ~JobTest() override;

  // Runs a verb on the job.
  Outcome verb(const std::string& name, const Words& options = {});
  Process start_verb(const std::string& name, const Words& options = {});
  // `reprise run`, which keeps a summary.
  Outcome run(int ranks, const Words& options, const Words& command);
  Process start(int ranks, const Words& options, const Words& command);
  // Runs a job that is preempted once, and then again to its end. Joins the two runs' output.
  Outcome run_and_resume(int ranks, const Words& options, const Words& command);
  // Kills the first process that runs `name`, and waits for the recovery.
  testing::AssertionResult recovers_from_killing(const std::string& name);

  // Of the command under --unprotected, in a folder of its own.
  static const Results& undisturbed(int ranks, const Words& command);
  // Expects `out`, and the files in the folder, to be those of the undisturbed run.
  void expect_undisturbed(const std::string& out, int ranks, const Words& command);
  // Runs the job to its end, and expects the undisturbed results.
  void expect_survives(int ranks, const Words& options, const Words& command);
  // Expects these recoveries and no other, in the summary and in the event log.
  void expect_recoveries(const Words& rungs);
  // Expects every recovery that read a checkpoint to have found one.
  void expect_never_from_the_beginning();

  // For the stepper: keeps it from beginning `step`, lets it go, and waits until it is there.
  void hold(int step);
  void let_go(int step);
  static testing::AssertionResult reaches(const Process& job, int step);
  // As hold(), for a test that awaits periodic checkpoints: a job that sleeps soon gets no more.
  void hold_at_work(int step);

  json summary();
  // The summary's number at `pointer`, as "/launches/total".
  int64_t count(const std::string& pointer);
  std::vector<json> events(const std::string& kind);
  // How many `reprise ls` shows.
  size_t listed_checkpoints();
  // What the job directory holds of the first rank's output.
  std::string kept_output();

  std::string path(const std::string& name) const { return surroundings_.directory + "/" + name; }
  std::string read(const std::string& name) const;
  void write(const std::string& name, const std::string& contents) const;
  // All the regular files under `name`, by their paths below it.
  std::map<std::string, std::string> files_under(const std::string& name) const;

  Surroundings surroundings_;
  std::string job_directory_ = "job";
};

}  // namespace reprise::end_to_end
