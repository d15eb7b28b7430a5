// What is done to a running job from outside: real signals, and the verbs.
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "common/base/files.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr int kRanks = 2;

class Outside : public JobTest {
 protected:
  // Takes checkpoints only when it is told to.
  Process start_job() { return start(kRanks, {"--every", "1000launches"}, command_); }

  // Checkpoints the job before step 6, and leaves it held before step 12.
  void bring_past_a_checkpoint(const Process& job) {
    ASSERT_TRUE(reaches(job, 6));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    ASSERT_EQ(events("committed").size(), 1);
    let_go(6);
    ASSERT_TRUE(reaches(job, 12));
  }

  void expect_survives_kill(const std::string& victim, const std::string& rung) {
    hold(6);
    hold(12);
    Process job = start_job();
    ASSERT_NO_FATAL_FAILURE(bring_past_a_checkpoint(job));
    ASSERT_TRUE(signal_first(victim, SIGKILL));
    let_go(12);
    const Outcome outcome = job.wait();
    EXPECT_THAT(outcome, ExitedWith(0));
    expect_undisturbed(outcome.out, kRanks, command_);
    expect_recoveries({rung});
    expect_never_from_the_beginning();
    EXPECT_LE(count("/launches/repeated"), kRanks * 7);
  }

  const Words command_ = {program("stepper"), "40", "files"};
};

TEST_F(Outside, AKilledApplicationRollsBack) { expect_survives_kill("stepper", "rollback"); }

TEST_F(Outside, AKilledAgentIsRelaunched) { expect_survives_kill("reprise-agent", "relaunch"); }

TEST_F(Outside, AScriptsProgramThatIsKilledInASnapshotIsNotSkipped) {
  const std::string stepper = program("stepper");
  const Words script = {"sh", "-c", stepper + " 12; " + stepper + " 2"};
  hold_at_work(6);
  Process job = start(1, {"--every", "20ms"}, script);
  ASSERT_TRUE(reaches(job, 6));
  const pid_t victim = running("stepper").at(0);
  const auto is_frozen = [&] {
    const std::string stat = read_file("/proc/" + std::to_string(victim) + "/stat").take();
    return std::tolower(stat.at(stat.rfind(')') + 2)) == 't';
  };
  ASSERT_TRUE(eventually(is_frozen));
  ASSERT_EQ(kill(victim, SIGKILL), 0);
  let_go(6);
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, undisturbed(1, {stepper, "12"}).out + undisturbed(1, {stepper, "2"}).out);
  expect_recoveries({"rollback"});
}

TEST_F(Outside, SigtermCheckpointsAndTheOutputsJoin) {
  std::string joined;
  hold(5);
  hold(15);
  hold(39);
  // First while the job stands still, and then while it moves.
  for (const int step : {5, 15}) {
    Process job = start_job();
    ASSERT_TRUE(reaches(job, step));
    if (step == 15) let_go(step);
    ASSERT_EQ(kill(job.pid(), SIGTERM), 0);
    const Outcome stopped = job.wait();
    ASSERT_THAT(stopped, ExitedWith(kRunAgain));
    joined += stopped.out;
    let_go(step == 5 ? 5 : 39);
  }
  const Outcome last = start_job().wait();
  EXPECT_THAT(last, ExitedWith(0));
  expect_undisturbed(joined + last.out, kRanks, command_);
  expect_never_from_the_beginning();
  EXPECT_EQ(count("/launches/repeated"), 0);
}

TEST_F(Outside, KillingEverythingDuringACheckpointLeavesAUsableOne) {
  constexpr int kRounds = 6;
  constexpr int kStride = 5;
  for (int round = 0; round <= kRounds; ++round) hold((round + 1) * kStride);
  Process job = start_job();
  ASSERT_TRUE(reaches(job, kStride));
  const Clock::time_point before = Clock::now();
  ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
  const Clock::duration length = Clock::now() - before;

  std::mt19937 random(2);
  for (int round = 1; round <= kRounds; ++round) {
    // One moment in each part of a checkpoint's length.
    const double fraction = (round - 1 + std::uniform_real_distribution()(random)) / kRounds;
    SCOPED_TRACE("killed at " + std::to_string(fraction) + " of a checkpoint");
    let_go(round * kStride);
    ASSERT_TRUE(reaches(job, (round + 1) * kStride));
    Process request = start_verb("checkpoint");
    std::this_thread::sleep_for(length * fraction);
    kill_descendants();
    request.wait();
    EXPECT_THAT(job.wait(), ExitedWith(128 + SIGKILL));
    ASSERT_THAT(verb("verify"), ExitedWith(0));
    job = start_job();
  }
  let_go((kRounds + 1) * kStride);
  EXPECT_THAT(job.wait(), ExitedWith(0));
  // Live output may repeat lines after a lost supervisor; what is kept may not.
  expect_undisturbed(kept_output(), kRanks, command_);
  expect_never_from_the_beginning();
}

TEST_F(Outside, TheMemoryThatAKilledRunLeavesIsFreedByAnyOther) {
  hold(1);
  Process job = start_job();
  ASSERT_TRUE(reaches(job, 1));
  std::filesystem::path scratch;
  for (const auto& open :
       std::filesystem::directory_iterator("/proc/" + std::to_string(job.pid()) + "/fd")) {
    const std::filesystem::path file = std::filesystem::read_symlink(open);
    if (file.filename() == "lock") scratch = file.parent_path();
  }
  job_directory_ = "other";
  ASSERT_THAT(run(1, {}, {"true"}), ExitedWith(0));
  ASSERT_TRUE(std::filesystem::exists(scratch));
  kill_descendants();
  job.wait();
  ASSERT_THAT(run(1, {"--fresh"}, {"true"}), ExitedWith(0));
  EXPECT_FALSE(std::filesystem::exists(scratch));
}

TEST_F(Outside, VerbsWorkOnARunningAndOnAStoppedJob) {
  const auto expect_reports = [&](const std::string& state, size_t checkpoints) {
    for (const char* name : {"status", "ls", "verify"}) {
      const Outcome text = verb(name);
      EXPECT_THAT(text, ExitedWith(0));
      EXPECT_THAT(text.out, Not(IsEmpty())) << name;
      EXPECT_TRUE(json::accept(verb(name, {"--json"}).out)) << name;
    }
    EXPECT_EQ(json::parse(verb("status", {"--json"}).out).at("state"), state);
    EXPECT_EQ(listed_checkpoints(), checkpoints);
  };
  hold(6);
  hold(12);
  Process job = start_job();
  ASSERT_NO_FATAL_FAILURE(bring_past_a_checkpoint(job));
  expect_reports("running", 1);

  EXPECT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  const Outcome first = job.wait();
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  expect_reports("stopped", 2);
  EXPECT_THAT(verb("checkpoint"), ExitedWith(kOwnFailure));

  let_go(12);
  const Outcome second = start_job().wait();
  EXPECT_THAT(second, ExitedWith(0));
  expect_undisturbed(first.out + second.out, kRanks, command_);
}

}  // namespace
}  // namespace reprise::end_to_end
