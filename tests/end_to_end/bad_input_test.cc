// Mistakes get a cause and a remedy and damage nothing, and a job's own bugs stay its own.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class BadInput : public JobTest {
 protected:
  // One line must name the cause, and then give a remedy after a semicolon.
  static void expect_refused(const Outcome& outcome, const std::string& cause,
                             const std::string& remedy = "[a-z]") {
    EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
    EXPECT_THAT(outcome.err, ContainsRegex("reprise: [^\n]*" + cause + "[^\n]*; [^\n]*" + remedy));
  }

  const Words command_ = {program("stepper"), "10"};
};

TEST_F(BadInput, AMissingProgramIsRefused) {
  expect_refused(run(2, {}, {"./no-such-program"}), "no-such-program");
  write("plain-text", "words\n");
  expect_refused(run(2, {}, {"./plain-text"}), "plain-text");
  // The directory does not now belong to either.
  expect_survives(2, {}, command_);
}

TEST_F(BadInput, ALauncherAsTheCommandIsRefused) {
  expect_refused(run(2, {}, Words{"mpirun", "-n", "2"} + command_), "starts with mpirun", "alone");
}

TEST_F(BadInput, TheFirstWordThatIsNotUnderstoodIsNamed) {
  expect_refused(verb("rnu", {"-n", "2"}), "`rnu` was not expected", "the verbs are run");
  EXPECT_THAT(verb("run", Words{"-np", "2", "--"} + command_), ExitedWith(0));
  EXPECT_EQ(json::parse(read("job/job.json"))["ranks"], 2);
  expect_refused(verb("status", {"job"}), "`job` was not expected", "after --dir");
  EXPECT_THAT(Process({reprise_program(), "help", "gc"}, surroundings_).wait().out,
              HasSubstr("--keep"));
}

TEST_F(BadInput, ACommandThatFailedBeforeAnyCheckpointMakesWayForItsCorrection) {
  EXPECT_THAT(run(1, {}, {"sh", "no-such-script"}), Not(ExitedWith(0)));
  expect_survives(1, {}, command_);
  EXPECT_THAT(read("job/set-aside/1/job.json"), HasSubstr("no-such-script"));
}

TEST_F(BadInput, AFinishedJobSaysThatItsProgramHasChangedSince) {
  std::filesystem::copy(command_.front(), path("mine"));
  EXPECT_THAT(run(1, {}, {"./mine", "2"}), ExitedWith(0));
  EXPECT_THAT(run(1, {}, {"./mine", "2"}).err, HasSubstr("has already finished; add --fresh"));
  std::filesystem::last_write_time(
      path("mine"), std::filesystem::file_time_type::clock::now() + std::chrono::minutes(1));
  EXPECT_THAT(run(1, {}, {"./mine", "2"}).err, HasSubstr("/mine last changed"));
}

TEST_F(BadInput, AnUnwritableDirectoryIsRefused) {
  surroundings_.unprivileged = true;
  ASSERT_EQ(mkdir(path("locked").c_str(), 0555), 0);
  for (const char* directory : {"locked", "locked/job"}) {
    job_directory_ = directory;
    expect_refused(run(1, {}, command_), "locked", "--dir");
  }
  EXPECT_TRUE(std::filesystem::is_empty(path("locked")));
}

TEST_F(BadInput, ADirectoryThatIsAFileIsRefused) {
  write("job", "precious");
  expect_refused(run(1, {}, command_), "job", "--dir");
  EXPECT_EQ(read("job"), "precious");
}

TEST_F(BadInput, ADirectoryThatHoldsTheUsersFilesIsRefused) {
  std::filesystem::create_directories(path("job/output"));
  write("job/output/result", "precious");
  expect_refused(run(1, {"--fresh"}, command_), "output", "--dir");
  std::filesystem::rename(path("job/output"), path("job/mine"));
  expect_refused(run(1, {"--verdicts", "job/job.json"}, command_), "job.json");
  expect_survives(1, {}, command_);
  expect_survives(1, {"--fresh"}, command_);
  EXPECT_EQ(read("job/mine/result"), "precious");
}

TEST_F(BadInput, ADirectoryInUseIsRefused) {
  hold(4);
  Process job = start(2, {}, command_);
  ASSERT_TRUE(reaches(job, 4));
  expect_refused(run(2, {}, command_), "in use");
  expect_refused(run(2, {"--fresh"}, command_), "in use");
  let_go(4);
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 2, command_);
  expect_recoveries({});
}

TEST_F(BadInput, ADirectoryThatHoldsAnotherJobIsRefused) {
  const Outcome first = run(2, {"--inject", "preempt:launch=5"}, command_);
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  const auto before = files_under("job/store");
  expect_refused(run(2, {}, {program("stepper"), "11"}), "stepper 10", "--fresh");
  expect_refused(run(3, {}, command_), "2 ranks", "--fresh");
  EXPECT_TRUE(files_under("job/store") == before);

  const Outcome second = run(2, {}, command_);
  EXPECT_THAT(second, ExitedWith(0));
  expect_undisturbed(first.out + second.out, 2, command_);
  expect_never_from_the_beginning();
}

TEST_F(BadInput, AnUnknownValueIsRefused) {
  const std::vector<Words> mistakes = {{"--device", "tpu"},
                                       {"--save", "tape"},
                                       {"--analysis", "deep"},
                                       {"--every", "often"},
                                       {"--every", "0launches"},
                                       {"--undo-bytes", "plenty"},
                                       {"--inject", "meteor:launch=1"},
                                       {"--inject", "kill:launch=soon"},
                                       {"--inject", "kill:rank=7,launch=1"},
                                       {"--no-such-option"}};
  for (const Words& mistake : mistakes) expect_refused(run(2, mistake, command_), mistake[0]);
  expect_refused(run(0, {}, command_), "-n");
  EXPECT_FALSE(std::filesystem::exists(path("job")));
}

TEST_F(BadInput, AVerbWithoutAJobIsRefused) {
  for (const char* name : {"checkpoint", "status", "ls", "verify"})
    expect_refused(verb(name), "job");
  EXPECT_FALSE(std::filesystem::exists(path("job")));
}

TEST_F(BadInput, AStaticRuntimeOnTheCpuDeviceIsRefused) {
  expect_refused(run(1, {"--device", "cpu"}, {program("aliasing_static")}), "static",
                 "-cudart shared");
}

TEST_F(BadInput, AnUnsupportedCudaCallEndsTheJob) {
  const Outcome outcome = run(2, {"--every", "2launches"}, command_ + Words{"ipc"});
  expect_refused(outcome, "cuIpcGetMemHandle");
  EXPECT_THAT(outcome.out, Not(HasSubstr("step 5 ")));
  EXPECT_THAT(verb("verify"), ExitedWith(0));
}

TEST_F(BadInput, AnUnsupportedMpiCallEndsTheJob) {
  const Outcome outcome = run(2, {}, command_ + Words{"window"});
  expect_refused(outcome, "MPI_Win_create");
  EXPECT_THAT(outcome.out, Not(HasSubstr("step 5 ")));
}

struct Bug {
  const char* name;
  int status;
  size_t most_recoveries;  // It takes a rank two failures, or three, to tell a crash from a fault.
};

void PrintTo(const Bug& bug, std::ostream* out) { *out << bug.name; }

class OwnBug : public JobTest, public testing::WithParamInterface<Bug> {};

TEST_P(OwnBug, EndsTheJobWithItsOwnStatus) {
  const Outcome outcome =
      run(2, {"--every", "3launches"}, {program("stepper"), "10", GetParam().name});
  EXPECT_THAT(outcome, ExitedWith(GetParam().status));
  EXPECT_THAT(outcome.out, HasSubstr("step 3 "));
  EXPECT_THAT(undisturbed(2, {program("stepper"), "10"}).out, testing::StartsWith(outcome.out));
  EXPECT_LE(events("recovery").size(), GetParam().most_recoveries);
}

constexpr int kMpiErrRank = 6;

INSTANTIATE_TEST_SUITE_P(BadInput, OwnBug,
                         testing::Values(Bug{"exit", 7, 0}, Bug{"abort", 9, 0},
                                         Bug{"bad-rank", kMpiErrRank, 0},
                                         Bug{"crash", 128 + SIGSEGV, 2}, Bug{"wild-store", 3, 4}));

}  // namespace
}  // namespace reprise::end_to_end
