// The calls of reprise.h. Each undisturbed run also shows that they do nothing without Reprise.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Api : public JobTest {
 protected:
  static Words helpful(const char* mode = "") { return {program("helpful"), mode}; }
};

TEST_F(Api, MarkedStepsPlaceCheckpoints) {
  expect_survives(1, {"--every", "5steps", "--inject", "kill:launch=8"}, helpful());
  EXPECT_EQ(events("recovery").at(0).at("lost_launches"), 3);
}

TEST_F(Api, ACheckpointWaitsWhileTheProgramHoldsItOff) {
  hold(4);
  Process job = start(2, {}, helpful("hold"));
  ASSERT_TRUE(job.says("holding"));
  Process request = start_verb("checkpoint", {"--stop"});
  ASSERT_TRUE(job.says("holds checkpoints off"));
  EXPECT_THAT(events("committed"), IsEmpty());
  let_go(4);
  EXPECT_THAT(request.wait(), ExitedWith(0));
  const Outcome stopped = job.wait();
  EXPECT_THAT(stopped, ExitedWith(kRunAgain));
  EXPECT_GE(events("committed").at(0).at("launches"), 10);
  expect_undisturbed(stopped.out + run(2, {}, helpful("hold")).out, 2, helpful("hold"));
}

TEST_F(Api, ScratchIsNotStoredUntilItIsWritten) {
  expect_survives(1, {"--recipes", "never", "--every", "3steps", "--inject", "kill:launch=15"},
                  helpful("scratch"));
  expect_never_from_the_beginning();
  EXPECT_LE(events("committed").at(0).at("device_stored"), (1 << 20) + 1024);
  // These cuts also fall between the launch that fills it and its use.
  expect_survives(
      1, {"--fresh", "--cut", "anywhere", "--every", "3launches", "--inject", "kill:launch=11"},
      helpful("scratch"));
  expect_never_from_the_beginning();
}

TEST_F(Api, ABadResultOfTheLastRegionIsMadeAgain) {
  expect_survives(2, {"--inject", "corrupt:rank=1,launch=5"}, helpful());
  expect_recoveries({"reexecute"});
}

TEST_F(Api, ABadResultThatCannotBeMadeAgainTakesARollback) {
  expect_survives(2, {"--undo-bytes", "0", "--every", "4steps", "--inject", "corrupt:launch=6"},
                  helpful());
  expect_recoveries({"rollback"});
}

TEST_F(Api, TheProgramsOwnBadResultGoesUpTheRungsAndIsHandedOver) {
  EXPECT_THAT(run(1, {"--every", "2steps", "--verdicts", "/dev/null"}, helpful("nan")),
              ExitedWith(3));
  std::vector<json> rollbacks = events("recovery");
  EXPECT_EQ(rollbacks.at(0).at("rung"), "reexecute");
  std::erase_if(rollbacks, [](const json& event) { return event.at("rung") != "rollback"; });
  ASSERT_EQ(rollbacks.size(), 2);
  EXPECT_LT(rollbacks[1].at("checkpoint"), rollbacks[0].at("checkpoint"));
}

TEST_F(Api, ABadResultThatIsHandedOverCostsLaterFaultsNothing) {
  expect_survives(1, {"--verdicts", "/dev/null", "--inject", "sticky:launch=12"},
                  helpful("overflow"));
  EXPECT_THAT(events("recovery"), testing::Contains(testing::Truly([](const json& event) {
                return event.at("text").get<std::string>().starts_with("CUDA_ERROR");
              })));
}

TEST_F(Api, RanksThatHoldInEveryStepAreCutBetweenThem) {
  expect_survives(2, {"--every", "4steps", "--inject", "kill:launch=10"}, helpful("holds"));
  expect_never_from_the_beginning();
}

TEST_F(Api, PythonReachesTheCallsThroughCtypes) {
  expect_survives(1, {}, {"python3", "-B", REPRISE_SOURCE_DIR "/examples/api/reprise_api.py"});
  EXPECT_EQ(events("committed").size(), 1);
}

}  // namespace
}  // namespace reprise::end_to_end
