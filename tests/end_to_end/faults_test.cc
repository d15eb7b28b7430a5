// The example through each injected fault: the same results, the right rung, and little work lost.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr int kSteps = 12;
constexpr int kLaunches = kTrainFirstLaunches + kSteps * kTrainStepLaunches;
constexpr int kInterval = 40;

Words every_interval() { return {"--every", std::to_string(kInterval) + "launches"}; }

class FaultsOnRanks : public JobTest, public testing::WithParamInterface<int> {
 protected:
  // On the last rank, after two checkpoints.
  [[nodiscard]] Words late(const std::string& kind) const {
    return every_interval() +
           Words{"--inject", kind + ":rank=" + std::to_string(ranks_ - 1) + ",launch=115"};
  }

  void expect_one(const std::string& rung, int most_repeated) {
    expect_recoveries({rung});
    expect_never_from_the_beginning();
    EXPECT_EQ(events("injected").size(), 1);
    EXPECT_EQ(count("/launches/total"), ranks_ * kLaunches);
    EXPECT_LE(count("/launches/repeated"), most_repeated);
  }

  void expect_rollback(const std::string& kind) {
    expect_survives(ranks_, late(kind), train(kSteps));
    expect_one("rollback", ranks_ * (kInterval + kTrainStepLaunches));
    EXPECT_EQ(events("recovery").at(0).at("rank"), ranks_ - 1);
    EXPECT_GT(count("/launches/repeated"), 0);
  }

  const int ranks_ = GetParam();
};

TEST_P(FaultsOnRanks, ALaunchCutShortIsRunAgain) {
  expect_survives(ranks_, late("kernel"), train(kSteps));
  expect_one("reexecute", kTrainStepLaunches);
  EXPECT_GT(count("/launches/repeated"), 0);
}

TEST_P(FaultsOnRanks, AStickyErrorRollsBack) { expect_rollback("sticky"); }

TEST_P(FaultsOnRanks, AKilledRankRollsBack) { expect_rollback("kill"); }

TEST_P(FaultsOnRanks, APreemptedJobResumes) {
  const Outcome first = run(ranks_, late("preempt"), train(kSteps));
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  EXPECT_THAT(first.out, AllOf(HasSubstr("step 9 "), Not(HasSubstr("checksum"))));
  const Outcome second = run(ranks_, late("preempt"), train(kSteps));
  EXPECT_THAT(second, ExitedWith(0));
  expect_undisturbed(first.out + second.out, ranks_, train(kSteps));
  expect_one("relaunch", 0);
}

INSTANTIATE_TEST_SUITE_P(Faults, FaultsOnRanks, testing::Range(1, 5),
                         testing::PrintToStringParamName());

using Faults = JobTest;

TEST_F(Faults, NoneLeavesTheJobAsItWas) {
  expect_survives(2, every_interval(), train(kSteps));
  expect_recoveries({});
  EXPECT_THAT(read("weights"), Not(IsEmpty()));
  EXPECT_GE(count("/checkpoints/committed"), 2);
  EXPECT_EQ(count("/checkpoints/committed"), events("committed").size());
  EXPECT_EQ(count("/launches/repeated"), 0);
  EXPECT_EQ(count("/launches/idempotent") + count("/launches/not_idempotent") +
                count("/launches/unknown"),
            2 * kLaunches);
}

TEST_F(Faults, ThoseBeforeTheFirstCheckpointAreSurvived) {
  expect_survives(2,
                  {"--every", "1000launches", "--inject", "kill:rank=1,launch=0", "--inject",
                   "sticky:launch=30"},
                  train(kSteps));
  expect_recoveries({"rollback", "rollback"});
  for (const json& event : events("recovery")) EXPECT_EQ(event.at("checkpoint"), 0);
}

TEST_F(Faults, SeveralAreSurvivedInOneRun) {
  expect_survives(
      3,
      every_interval() + Words{"--inject", "kernel:rank=2,launch=20", "--inject",
                               "sticky:rank=1,launch=60", "--inject", "kill:launch=120"},
      train(kSteps));
  expect_recoveries({"reexecute", "rollback", "rollback"});
  expect_never_from_the_beginning();
}

// Reprise itself waits for the step's last launches, inside the call of NCCL that follows them.
TEST_F(Faults, ReachTheApplicationFromEveryLaunchOfAStepWithoutRecovery) {
  for (int launch = 20; launch < 20 + kTrainStepLaunches; ++launch) {
    const Outcome outcome =
        run(1, {"--fresh", "--no-recovery", "--inject", "kernel:launch=" + std::to_string(launch)},
            train(4));
    EXPECT_THAT(outcome, ExitedWith(1)) << launch;
  }
}

TEST_F(Faults, ComeByTheClockToo) {
  const Words command = {program("stepper"), "8"};
  hold(4);
  Process job = start(2, {"--every", "50ms", "--inject", "kill:rank=1,after=2s"}, command);
  ASSERT_TRUE(reaches(job, 4));
  ASSERT_TRUE(eventually([&] { return !events("recovery").empty() && listed_checkpoints() > 0; }));
  let_go(4);
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 2, command);
  expect_recoveries({"rollback"});
}

TEST_F(Faults, AreSurvivedWhenTheDriverSavesDeviceMemory) {
  expect_survives(2, every_interval() + Words{"--save", "driver", "--inject", "sticky:launch=100"},
                  train(kSteps));
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
}

TEST_F(Faults, AreSurvivedWithoutRoot) {
  surroundings_.unprivileged = true;
  const Words options = every_interval() + Words{"--inject", "kill:rank=1,launch=60", "--inject",
                                                 "preempt:launch=110"};
  const Outcome outcome = run_and_resume(2, options, train(kSteps));
  expect_undisturbed(outcome.out, 2, train(kSteps));
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(Faults, WithoutCriuALaunchIsStillRunAgain) {
  surroundings_.environment = {"REPRISE_CRIU=/bin/false"};
  const Outcome outcome =
      run(2, every_interval() + Words{"--inject", "kernel:rank=1,launch=60"}, train(kSteps));
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, HasSubstr("CRIU"));
  expect_undisturbed(outcome.out, 2, train(kSteps));
  expect_recoveries({"reexecute"});
  EXPECT_EQ(count("/checkpoints/committed"), 0);
}

}  // namespace
}  // namespace reprise::end_to_end
