// Calls of cuBLAS and cuDNN, made to the reference libraries of tests/contracts. The analysis
// understands none of their kernels.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Contracts : public JobTest {
 protected:
  static constexpr int kChainLaunches = 10;  // In a step.

  static Words libraries(const std::string& mode) {
    return {program("../contracts/libraries"), mode};
  }
  static Words inject(const std::string& kind, int first, int every, int times) {
    Words options;
    for (int i = 0; i < times; ++i)
      options = options + Words{"--inject", kind + ":launch=" + std::to_string(first + i * every)};
    return options;
  }
};

TEST_F(Contracts, ALaunchHasTheVerdictOfItsCall) {
  expect_survives(1, {"--verdicts", "verdicts.jsonl"}, libraries("chain"));
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  ASSERT_EQ(lines.size(), 12 * kChainLaunches);
  const Words reasons = {"writes nothing that it reads", "the library's own workspace", "through C",
                         "through C"};
  for (size_t launch = 0; launch < lines.size(); ++launch) {
    const size_t call = launch % kChainLaunches / 3;
    EXPECT_EQ(lines[launch].at("call"), "cublasSgemm_v2");
    EXPECT_EQ(lines[launch].at("verdict"), call == 0 ? "idempotent" : "not_idempotent");
    EXPECT_THAT(lines[launch].at("reason").get<std::string>(),
                AllOf(HasSubstr("cublasSgemm_v2"), HasSubstr(reasons[call])));
  }
  EXPECT_EQ(count("/launches/idempotent"), 12 * 3);
}

TEST_F(Contracts, EveryLaunchOfAChainCanBeRunAgain) {
  expect_survives(1, inject("kernel", kChainLaunches, kChainLaunches + 1, kChainLaunches),
                  libraries("chain"));
  expect_recoveries(Words(kChainLaunches, "reexecute"));
}

TEST_F(Contracts, HoldInAnExpandableSegment) {
  expect_survives(1,
                  Words{"--every", "25launches", "--inject", "sticky:launch=119"} +
                      inject("kernel", 0, kChainLaunches + 1, kChainLaunches),
                  libraries("mapped"));
  expect_recoveries(Words(kChainLaunches, "reexecute") + Words{"rollback"});
  expect_never_from_the_beginning();
  EXPECT_EQ(count("/launches/unknown"), 0);
}

// Each cut falls just before the launch that is cut short, so that its region begins there.
TEST_F(Contracts, ACallMayLoseItsRegionAtAnyLaunch) {
  expect_survives(1,
                  Words{"--every", "11launches", "--cut", "anywhere"} +
                      inject("kernel", kChainLaunches + 1, kChainLaunches + 1, kChainLaunches),
                  libraries("chain"));
  expect_recoveries(Words(kChainLaunches, "reexecute"));
}

TEST_F(Contracts, EveryKindOfCallIsRunAgain) {
  expect_survives(1, inject("kernel", 0, 1, 45), libraries("seeded"));
  EXPECT_EQ(count("/launches/unknown"), 0);
  EXPECT_GE(count("/recoveries/reexecute"), 16);
  EXPECT_EQ(count("/recoveries/rollback"), 0);
}

TEST_F(Contracts, WhatACallUploadsIsAnInputOfItsLaunches) {
  expect_survives(1, inject("kernel", 0, 0, 1), libraries("upload"));
  expect_recoveries({"reexecute"});
  EXPECT_EQ(count("/device_bytes/copied_aside"), 256);
}

TEST_F(Contracts, AnUploadBeforeTheFirstLaunchIsAllThatIsCopied) {
  expect_survives(1, inject("kernel", 0, 0, 1), libraries("staged"));
  expect_recoveries({"reexecute"});
  EXPECT_EQ(count("/device_bytes/copied_aside"), 8);
}

TEST_F(Contracts, NoLaunchFollowsAnAddressThatWasLeftUnwritten) {
  expect_survives(1, inject("kernel", 0, 0, 1), libraries("planned"));
  expect_recoveries({"reexecute"});
}

TEST_F(Contracts, ManagedMemoryOrASecondStreamEndsAContract) {
  for (const auto& [mode, unknown] : {std::pair{"managed", 2}, {"forked", 1}}) {
    expect_survives(1, {"--fresh", "--verdicts", "verdicts.jsonl"}, libraries(mode));
    EXPECT_EQ(count("/launches/unknown"), unknown) << mode;
  }
}

TEST_F(Contracts, TheirEndForTheWholeProcessIsSaidOnce) {
  const Outcome outcome = run(1, {}, libraries("newer"));
  ASSERT_THAT(outcome, ExitedWith(0));
  const std::string words = "cublasLtMatmul has no contract";
  EXPECT_THAT(outcome.err, HasSubstr(words));
  EXPECT_EQ(outcome.err.find(words), outcome.err.rfind(words));
}

TEST_F(Contracts, ThreadsHaveCallsOfTheirOwn) {
  expect_survives(1, Words{"--every", "25launches"} + inject("kill", 60, 0, 1),
                  libraries("threads"));
  expect_recoveries({"rollback"});
  EXPECT_EQ(count("/launches/unknown"), 0);
}

TEST_F(Contracts, ACutInsideACallIsRestored) {
  expect_survives(1,
                  Words{"--every", "7launches", "--cut", "anywhere", "--recipes", "always"} +
                      inject("kill", 16, 14, 5),
                  libraries("chain"));
  expect_recoveries(Words(5, "rollback"));
  expect_never_from_the_beginning();
  EXPECT_EQ(count("/checkpoints/abandoned"), 0);
}

TEST_F(Contracts, WhatCallsWroteIsRegenerated) {
  const Outcome outcome =
      run(1,
          Words{"--every", "7launches", "--cut", "anywhere", "--recipes", "always"} +
              inject("kill", 23, 0, 1),
          libraries("forward"));
  ASSERT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, Not(HasSubstr("recipe gave")));
  expect_undisturbed(outcome.out, 1, libraries("forward"));
  expect_recoveries({"rollback"});
  const json restored =
      events("committed").at(events("recovery").at(0).at("checkpoint").get<size_t>() - 1);
  EXPECT_EQ(restored.at("device_regenerable"), 1024);
}

TEST_F(Contracts, ACallWithALaunchThatVariesIsInNoRecipe) {
  expect_survives(1,
                  {"--every", "8launches", "--cut", "anywhere", "--recipes", "always", "--verdicts",
                   "verdicts.jsonl"},
                  libraries("timed"));
  EXPECT_EQ(count("/launches/unknown"), 0);
  ASSERT_THAT(events("committed"), Not(IsEmpty()));
  for (const json& event : events("committed")) EXPECT_EQ(event.value("device_regenerable", 0), 0);
}

TEST_F(Contracts, ACallThatIsSeenToBreakItsContractLosesIt) {
  expect_survives(
      1,
      Words{"--verdicts", "verdicts.jsonl", "--every", "20launches"} + inject("kernel", 31, 0, 1),
      libraries("breach"));
  expect_recoveries({"rollback"});
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  EXPECT_EQ(lines.at(0).at("verdict"), "unknown");
  EXPECT_FALSE(lines.at(0).contains("call"));
  EXPECT_TRUE(lines.at(3).contains("call"));
}

TEST_F(Contracts, AWriteThatIsNotSeenSpoilsNoCheckpoint) {
  expect_survives(1,
                  Words{"--every", "13launches", "--cut", "anywhere", "--recipes", "always"} +
                      inject("kill", 45, 26, 3),
                  libraries("hidden"));
  EXPECT_GE(count("/recoveries/rollback"), 3);
}

TEST_F(Contracts, CheckedFootprintsShowAWriteOutsideAContract) {
  const Words options = {"--check-footprints", "1", "--verdicts", "verdicts.jsonl"};
  expect_survives(1, options, libraries("seeded"));
  EXPECT_EQ(json_lines(read("verdicts.jsonl")).at(1).at("checked"), true);
  const Outcome outcome = run(1, options + Words{"--fresh"}, libraries("hidden"));
  EXPECT_THAT(outcome, RefusedWith("wrote outside the contract of its call"));
}

TEST_F(Contracts, CheckedFootprintsShowACallThatReliesOnItsWorkspace) {
  const Outcome outcome = run(1, {"--check-footprints", "1"}, libraries("stale"));
  EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("cublasSgemm_v2"), HasSubstr("a second run gave other bytes")));
}

TEST_F(Contracts, ACapturedCallIsLeftToItsGraph) {
  expect_survives(1, Words{"--every", "4launches"} + inject("kernel", 6, 0, 1), libraries("graph"));
  expect_recoveries({"rollback"});
  EXPECT_EQ(count("/launches/unknown"), 12);
}

TEST_F(Contracts, AreNotUsedWhenOnlyPtxIsAnalysed) {
  expect_survives(1, {"--analysis", "ptx"}, libraries("chain"));
  EXPECT_EQ(count("/launches/unknown"), 12 * kChainLaunches);
}

TEST_F(Contracts, AreNotUsedWithoutAnalysis) {
  expect_survives(1,
                  Words{"--analysis", "off", "--every", "20launches"} + inject("kernel", 25, 0, 1),
                  libraries("chain"));
  expect_recoveries({"rollback"});
  EXPECT_EQ(count("/launches/unknown"), count("/launches/total"));
}

}  // namespace
}  // namespace reprise::end_to_end
