// The loss of a node, a GPU or the coordinator, on one host. tests/cluster has several.
#include <csignal>
#include <filesystem>

#include "common/base/files.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr int kRanks = 2;

class Losses : public JobTest {
 protected:
  // Has `strike` hit the job at step 5, after a checkpoint.
  Outcome run_through(const Words& options, const std::function<void(Process&)>& strike) {
    hold(5);
    Process job = start(kRanks, Words{"--every", "3launches"} + options, stepper_);
    EXPECT_TRUE(reaches(job, 5));
    EXPECT_TRUE(eventually([&] { return !events("committed").empty(); }));
    strike(job);
    let_go(5);
    return job.wait();
  }

  const Words stepper_ = {program("stepper"), "12", "files"};
};

TEST_F(Losses, ANodeGoesWithItsDiskAndItsPartnersCopyServes) {
  expect_survives(
      kRanks,
      {"--every", "2launches", "--local-dir", "job/nodes", "--inject", "node:rank=1,launch=9"},
      stepper_);
  expect_recoveries({"relaunch"});
  const json lost = events("finished").at(0);
  EXPECT_EQ(lost.at("rank"), 1);
  EXPECT_GT(lost.at("checkpoint"), 1);
  EXPECT_EQ(events("recovery").at(0).at("checkpoint"), lost.at("checkpoint"));
}

TEST_F(Losses, ALostGpuTakesARelaunchAndAFailedCollectiveARollback) {
  expect_survives(kRanks,
                  {"--every", "40launches", "--inject", "nccl:rank=1,launch=60", "--inject",
                   "gpu-lost:launch=100"},
                  train());
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(Losses, TheCoordinatorEndsCleanlyWhileAgentsLive) {
  surroundings_.environment = {"MALLOC_PERTURB_=165", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"};
  const Outcome outcome = run(kRanks, {"--inject", "gpu-lost:launch=4"}, stepper_);
  expect_undisturbed(outcome.out, kRanks, stepper_);
  EXPECT_THAT(outcome.err, Not(HasSubstr("the coordinator has gone")));
}

TEST_F(Losses, NvmlTellsOfALostGpuAndOfFatalXidsOnly) {
  surroundings_.environment = {"LD_LIBRARY_PATH=" + program("nvml"), "NVML_TROUBLE=" + path("xid")};
  const Outcome outcome = run_through({}, [&](Process& job) {
    for (const char* trouble : {"13", "79", "0"}) {
      ASSERT_TRUE(publish_file(path("xid"), bytes_of(trouble)));
      ASSERT_TRUE(eventually([&] { return !std::filesystem::exists(path("xid")); }));
      ASSERT_TRUE(trouble != std::string("79") || job.says("relaunch from"));
    }
    ASSERT_TRUE(eventually([&] { return events("recovery").size() == 2; }));
  });
  expect_undisturbed(outcome.out, kRanks, stepper_);
  expect_recoveries({"relaunch", "relaunch"});
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("Xid 79"), HasSubstr(" is lost"), Not(HasSubstr("Xid 13"))));
}

TEST_F(Losses, AnAgentThatFallsSilentIsLost) {
  const Outcome outcome = run_through({"--node-timeout", "1s"}, [](Process& job) {
    ASSERT_TRUE(signal_first("reprise-agent", SIGSTOP));
    EXPECT_TRUE(job.says("silent for 1 s"));
  });
  expect_undisturbed(outcome.out, kRanks, stepper_);
  expect_recoveries({"relaunch"});
}

TEST_F(Losses, TheJobRunsOnThroughTheDeathOfItsCoordinator) {
  const Outcome outcome = run_through({"--inject", "kill:rank=1,launch=8"}, [&](Process& job) {
    const std::vector<pid_t> applications = running("stepper");
    ASSERT_TRUE(signal_first("reprise-coordinator", SIGKILL));
    EXPECT_TRUE(job.says("has taken over"));
    EXPECT_EQ(running("stepper"), applications);
    EXPECT_THAT(verb("checkpoint"), ExitedWith(0));
  });
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, kRanks, stepper_);
  expect_recoveries({"rollback"});
  EXPECT_EQ(events("takeover").size(), 1);
}

TEST_F(Losses, ACoordinatorThatIsStoppedIsReplaced) {
  const Outcome outcome = run_through({"--node-timeout", "2s"}, [](Process& job) {
    ASSERT_TRUE(signal_first("reprise-coordinator", SIGSTOP));
    EXPECT_TRUE(job.says("has taken over"));
  });
  expect_undisturbed(outcome.out, kRanks, stepper_);
  expect_recoveries({});
}

TEST_F(Losses, TheCoordinatorMayDieInAnyPhase) {
  // Checkpoints and rollbacks fill most of this job's time.
  Words options = {"--every", "10launches"};
  for (const char* fault : {"kill:launch=40", "sticky:rank=1,launch=90", "coordinator:launch=5",
                            "coordinator:after=50ms", "coordinator:after=900ms",
                            "coordinator:after=1400ms", "coordinator:after=2s"})
    options = options + Words{"--inject", fault};
  EXPECT_THAT(run(kRanks, options, train(20)), ExitedWith(0));
  // A line may be shown twice if the coordinator dies as it shows it.
  expect_undisturbed(kept_output(), kRanks, train(20));
  EXPECT_GE(events("injected").size(), 5);
}

TEST_F(Losses, ARunEndsWhenAnotherHasClaimedItsJob) {
  std::string log;
  const Outcome outcome = run_through({}, [&](Process& job) {
    log = read("job/events.jsonl");
    write("job/run.claim", "1");
    EXPECT_TRUE(eventually([&] { return job.ended(); }));
  });
  EXPECT_THAT(outcome, RefusedWith("another run has taken the job over"));
  EXPECT_EQ(read("job/events.jsonl"), log);
  expect_undisturbed(outcome.out + run(kRanks, {}, stepper_).out, kRanks, stepper_);
}

TEST_F(Losses, SigtermToEveryProcessStillTakesACheckpoint) {
  const Words wrapped = Words{"sh", "-c", R"("$@"; exit $?)", "sh"} + stepper_;
  hold(5);
  Process job = start(kRanks, {}, wrapped);
  ASSERT_TRUE(reaches(job, 5));
  std::vector<Descendant> all = descendants();
  std::ranges::reverse(all);
  for (const Descendant& process : all) kill(process.pid, SIGTERM);
  const Outcome stopped = job.wait();
  EXPECT_THAT(stopped, ExitedWith(kRunAgain));
  let_go(5);
  expect_undisturbed(stopped.out + run(kRanks, {}, wrapped).out, kRanks, stepper_);
  expect_recoveries({"relaunch"});
  EXPECT_EQ(count("/launches/repeated"), 0);
}

TEST_F(Losses, SigtermToEveryProcessFailsNoWaitOfTheApplication) {
  const Words command = {program("pauses"), "sleep", "3"};
  Process job = start(1, {}, command);
  ASSERT_TRUE(reaches(job, 4));
  for (const Descendant& process : descendants()) kill(process.pid, SIGTERM);
  const Outcome stopped = job.wait();
  EXPECT_THAT(stopped, ExitedWith(kRunAgain));
  expect_undisturbed(stopped.out + run(1, {}, command).out, 1, {program("pauses"), "none", "0"});
}

TEST_F(Losses, SigtermToTheApplicationAloneReachesIt) {
  const Outcome outcome = run_through({}, [](Process& job) {
    ASSERT_TRUE(signal_first("stepper", SIGTERM));
    EXPECT_TRUE(job.says("SIGTERM near"));
  });
  expect_undisturbed(outcome.out, kRanks, stepper_);
  expect_survives(
      1, {"--fresh"},
      {"sh", "-c",
       "trap 'echo caught' TERM; kill $$; sleep 9 & sleep 0.2; kill $!; wait $!; echo $?"});
}

TEST_F(Losses, AJobMovesToOtherGpusOrLosesNothing) {
  const auto run_on = [&](const std::string& devices, const std::string& flaws = "") {
    surroundings_.environment = {"REPRISE_CPU_DEVICES=5", "CUDA_VISIBLE_DEVICES=" + devices,
                                 "REPRISE_CPU_FLAWS=" + flaws};
    return run(kRanks,
               {"--device", "cpu", "--no-probes", "--every", "30launches", "--inject",
                "preempt:launch=40", "--inject", "kill:launch=50", "--inject", "preempt:launch=80"},
               train());
  };
  std::string out = run_on("0,1").out;
  out += run_on("1,2").out;
  const Outcome last = run_on("3,4");
  EXPECT_THAT(last, ExitedWith(0));
  expect_undisturbed(out + last.out, kRanks, train());
  expect_recoveries({"relaunch", "rollback", "relaunch"});

  job_directory_ = "older-driver";
  ASSERT_THAT(run_on("0,1", "no_moves"), ExitedWith(kRunAgain));
  const size_t listed = listed_checkpoints();
  const Outcome refused = run_on("2,3", "no_moves");
  EXPECT_THAT(refused, RefusedWith("cannot move the job to other GPUs"));
  EXPECT_EQ(listed_checkpoints(), listed);
}

}  // namespace
}  // namespace reprise::end_to_end
