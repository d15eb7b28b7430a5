// Verdicts, and when a launch that was cut short can be run again.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

using Regions = JobTest;

Words aliasing() { return {program("aliasing")}; }

TEST_F(Regions, AVerdictFollowsTheLaunchsArguments) {
  expect_survives(1, {"--verdicts", "verdicts.jsonl"}, aliasing());
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  const Words expected = {"idempotent", "not_idempotent", "idempotent"};
  ASSERT_EQ(lines.size(), expected.size());
  for (size_t launch = 0; launch < lines.size(); ++launch) {
    EXPECT_EQ(lines[launch].at("rank"), 0);
    EXPECT_EQ(lines[launch].at("launch"), launch);
    EXPECT_EQ(lines[launch].at("kernel"), "_Z6triplePKjPji");
    EXPECT_EQ(lines[launch].at("verdict"), expected[launch]);
  }
  EXPECT_THAT(lines[1].at("reason").get<std::string>(), Not(IsEmpty()));
  EXPECT_EQ(count("/launches/idempotent"), 2);
  EXPECT_EQ(count("/launches/not_idempotent"), 1);
}

TEST_F(Regions, EachLaunchHasOneVerdictThroughARollback) {
  expect_survives(
      2, {"--verdicts", "verdicts.jsonl", "--every", "4launches", "--inject", "kill:launch=7"},
      {program("stepper"), "10"});
  std::map<int, std::vector<int>> launches;
  for (const json& line : json_lines(read("verdicts.jsonl"))) {
    launches[line.at("rank")].push_back(line.at("launch"));
  }
  const std::vector<int> all = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_EQ(launches, (std::map<int, std::vector<int>>{{0, all}, {1, all}}));
}

TEST_F(Regions, EveryLaunchOfAStepCanBeRunAgain) {
  // The first launch of one step, the second of the next, and so on: each in a region of its own.
  Words options = {"--every", "1000launches"};
  for (int step = 0; step < kTrainStepLaunches; ++step) {
    const int launch = kTrainFirstLaunches + step * kTrainStepLaunches + step;
    options = options + Words{"--inject", "kernel:rank=1,launch=" + std::to_string(launch)};
  }
  expect_survives(2, options, train());
  expect_recoveries(Words(kTrainStepLaunches, "reexecute"));
  EXPECT_EQ(count("/checkpoints/committed"), 0);
  EXPECT_GT(count("/device_bytes/copied_aside"), 0);
  EXPECT_GT(count("/device_bytes/copy_skipped"), 0);
}

TEST_F(Regions, ALaunchInPlaceIsProtectedByACopy) {
  expect_survives(1, {"--inject", "kernel:launch=1"}, aliasing());
  expect_recoveries({"reexecute"});
}

TEST_F(Regions, WithoutRoomForTheCopyAFaultRollsBack) {
  expect_survives(1, {"--undo-bytes", "64", "--every", "4launches", "--inject", "kernel:launch=6"},
                  {program("stepper"), "10"});
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
}

TEST_F(Regions, TwoFaultsWithOnlyWaitsBetweenThemAreNotOneBug) {
  expect_survives(
      1, {"--analysis", "off", "--inject", "kernel:launch=2", "--inject", "kernel:launch=9"},
      {program("routes")});
  expect_recoveries({"rollback", "rollback"});
}

TEST_F(Regions, WithoutAnalysisAFaultRollsBack) {
  expect_survives(2, {"--analysis", "off", "--every", "40launches", "--inject", "kernel:launch=60"},
                  train());
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
  EXPECT_EQ(count("/launches/unknown"), count("/launches/total"));
}

// Each region of these programs copies one buffer aside.
class RegionsAmongUnknownLaunches : public JobTest {
 protected:
  int64_t regions(const std::string& mode, const Words& options = {}) {
    expect_survives(1, options + Words{"--verdicts", "verdicts.jsonl"}, {program("regions"), mode});
    return count("/device_bytes/copied_aside") / 1024;
  }
};

// Four, and then one after each pause: of 64, 128, 256 and 512 launches.
TEST_F(RegionsAmongUnknownLaunches, BecomeRare) { EXPECT_EQ(regions("mixed"), 8); }

TEST_F(RegionsAmongUnknownLaunches, ComeBackOnceThoseEnd) { EXPECT_GT(regions("calming"), 400); }

TEST_F(RegionsAmongUnknownLaunches, AllOpenUnderAnInjectedFault) {
  EXPECT_EQ(regions("mixed", {"--inject", "kernel:launch=700"}), 600);
  expect_recoveries({"reexecute"});
}

// For programs/regions.cu. The first step has no fault, since a region closes there to get space.
class RegionsOfAStep : public JobTest {
 protected:
  // Cuts the first launch of one step short, the second of the next, and so on.
  void expect_replayed(const std::string& mode, int step_launches, Words options = {}) {
    for (int launch = 0; launch < step_launches; ++launch) {
      const int number = (launch + 1) * step_launches + launch;
      options = options + Words{"--inject", "kernel:launch=" + std::to_string(number)};
    }
    expect_survives(1, options, {program("regions"), mode});
    expect_recoveries(Words(step_launches, "reexecute"));
    EXPECT_EQ(count("/launches/unknown"), 0);
  }
};

TEST_F(RegionsOfAStep, OneSpansStreamsThatEventsOrder) {
  expect_replayed("events", 4);
  EXPECT_EQ(count("/launches/repeated"), 4 * 4);
}

TEST_F(RegionsOfAStep, OneSpansStreamsThatTheLegacyStreamOrders) {
  expect_replayed("legacy", 4);
  EXPECT_EQ(count("/launches/repeated"), 4 * 4);
}

// Those of a step hold its first launch, its second and third, and its fourth.
TEST_F(RegionsOfAStep, OneClosesAtAConflictThatNoEventOrders) {
  expect_replayed("host", 4);
  EXPECT_EQ(count("/launches/repeated"), 1 + 2 + 2 + 1);
}

TEST_F(RegionsOfAStep, OneHoldsGraphLaunchesAndKernelsAlike) {
  expect_replayed("graph", 3);
  EXPECT_EQ(count("/launches/repeated"), 3 * 3);
}

TEST_F(RegionsOfAStep, OneClosesBeforeItsGraphChanges) {
  expect_replayed("changed", 3);
  EXPECT_EQ(count("/launches/repeated"), 3);
}

TEST_F(RegionsOfAStep, OneCoversModuleVariables) {
  expect_replayed("variables", 4, {"--verdicts", "verdicts.jsonl"});
  EXPECT_EQ(count("/launches/repeated"), 4 * 4);
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  const Words expected = {"idempotent", "idempotent", "not_idempotent", "not_idempotent"};
  for (size_t launch = 0; launch < expected.size(); ++launch) {
    EXPECT_EQ(lines.at(launch).at("verdict"), expected[launch]) << lines.at(launch);
  }
}

}  // namespace
}  // namespace reprise::end_to_end
