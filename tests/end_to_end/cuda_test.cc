// The wider CUDA and NCCL APIs, each through checkpoints and recoveries.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class ProgramsCuda : public JobTest {
 protected:
  // A kill that is rolled back, and then a preemption, from which a new job restores.
  void expect_restored(int ranks, const Words& command, Words options = {}) {
    options.insert(options.end(), {"--every", "4launches", "--inject", "kill:launch=6", "--inject",
                                   "preempt:launch=11"});
    const Outcome outcome = run_and_resume(ranks, options, command);
    expect_undisturbed(outcome.out, ranks, command);
    expect_recoveries({"rollback", "relaunch"});
    expect_never_from_the_beginning();
    expect_no_failed_cut();
  }

  // A job may always end while a cut is being agreed.
  void expect_no_failed_cut() {
    for (const json& event : events("abandoned"))
      EXPECT_THAT(event.dump(), HasSubstr("has exited"));
  }

  static Words on_two_devices(const std::string& mode) {
    return {"env", "REPRISE_CPU_DEVICES=2", program("devices"), mode};
  }
};

// The agent must see both devices too.
class ProgramsOnTwoDevices : public ProgramsCuda {
 protected:
  ProgramsOnTwoDevices() { surroundings_.environment.emplace_back("REPRISE_CPU_DEVICES=2"); }
};

TEST_F(ProgramsCuda, SplitAndNonBlockingCommunicatorsAreRestored) {
  expect_restored(3, {program("nccl_split")});
}

TEST_F(ProgramsOnTwoDevices, InitAllIsRestored) { expect_restored(1, on_two_devices("all")); }

TEST_F(ProgramsOnTwoDevices, CommunicatorsFromOneGroupAreRestored) {
  expect_restored(1, on_two_devices("grouped"));
}

TEST_F(ProgramsOnTwoDevices, AThreadForEachIsRestored) {
  expect_survives(1, {"--every", "4launches", "--inject", "kill:launch=14"},
                  on_two_devices("threads"));
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
  expect_no_failed_cut();
}

TEST_F(ProgramsOnTwoDevices, PeerAccessIsRestored) { expect_restored(1, on_two_devices("peers")); }

TEST_F(ProgramsOnTwoDevices, ACutWaitsForACopyOnTheOthersStream) {
  expect_restored(1, on_two_devices("foreign"));
}

TEST_F(ProgramsCuda, PoolsAreRestored) { expect_restored(1, {program("pools")}); }

TEST_F(ProgramsCuda, ARegionThatReusesFreedBlocksIsReplayed) {
  expect_survives(1, {"--inject", "kernel:launch=3"}, {program("pools")});
  expect_recoveries({"reexecute"});
}

TEST_F(ProgramsCuda, GraphsAreRestoredAndCapturedLaunchesAreNotCounted) {
  expect_restored(1, {program("graphs"), "plain"}, {"--verdicts", "verdicts.jsonl"});
  EXPECT_EQ(count("/launches/total"), 15);
  EXPECT_EQ(count("/launches/unknown"), 12);
}

TEST_F(ProgramsCuda, AGraphBuiltByHandIsRestored) { expect_restored(1, {program("graph_nodes")}); }

TEST_F(ProgramsCuda, AFaultInAGraphThatCallsTheHostTakesRollback) {
  expect_survives(1, {"--every", "4launches", "--inject", "kernel:launch=7"},
                  {program("graphs"), "plain"});
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsCuda, ACutWaitsForTheEndOfACapture) {
  expect_survives(1, {"--every", "0.1s", "--inject", "kill:launch=12"},
                  {program("graphs"), "slow"});
  expect_recoveries({"rollback"});
  EXPECT_GT(count("/checkpoints/committed"), 0);
  expect_no_failed_cut();
}

TEST_F(ProgramsCuda, WhatAGraphCannotHoldIsRefused) {
  const std::pair<Words, std::string> cases[] = {
      {{program("graphs"), "nccl"}, "NCCL call in a stream capture"},
      {{program("graph_scratch"), "kept"}, "that does not free the block"},
      {{program("graph_scratch"), "foreign"}, "of a block from outside it"},
      {{program("graph_scratch"), "twice"}, "a second instance"},
      {{program("graph_scratch"), "cloned"}, "cuGraphClone"}};
  for (const auto& [command, what] : cases) {
    const Outcome outcome = run(1, {"--fresh"}, command);
    EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(what), HasSubstr("is not supported")));
  }
}

// The CPU device has no memory nodes, so the reference allocates beforehand.
TEST_F(ProgramsCuda, AGraphsScratchMemoryIsRestoredAndEndsWithIt) {
  const Words options{"--every",       "3launches", "--inject",
                      "kill:launch=7", "--inject",  "preempt:launch=10"};
  const Words command{program("graph_scratch"), "inside"};
  ASSERT_THAT(run(1, options, command), ExitedWith(kRunAgain));
  const Outcome outcome = run(1, options, command);
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 1, {program("graph_scratch"), "outside"});
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsCuda, VirtualMemoryIsRestored) { expect_restored(1, {program("vmm")}); }

TEST_F(ProgramsCuda, VirtualMemoryIsRestoredByTheDriver) {
  expect_restored(1, {program("vmm")}, {"--save", "driver"});
}

TEST_F(ProgramsCuda, MappedMemoryIsJudgedOnlyWhileItHasOneAddress) {
  expect_restored(1, {program("vmm"), "alias"}, {"--verdicts", "verdicts.jsonl"});
  for (const json& line : json_lines(read("verdicts.jsonl")))
    EXPECT_EQ(line.at("verdict"), line.at("launch").get<int>() % 2 ? "unknown" : "not_idempotent");
  EXPECT_EQ(count("/launches/unknown"), 8);
}

TEST_F(ProgramsCuda, NoRegionCoversMemoryWithTwoAddresses) {
  expect_survives(1, {"--every", "4launches", "--inject", "kernel:launch=6"}, {program("vmm")});
  EXPECT_EQ(count("/launches/unknown"), 24);
  expect_recoveries({"rollback"});
}

}  // namespace
}  // namespace reprise::end_to_end
