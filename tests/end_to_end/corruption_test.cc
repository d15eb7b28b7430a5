// Silent corruption, and --verify-launches.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Corruption : public JobTest {};

TEST_F(Corruption, GoesUnseenWithoutVerification) {
  const Words stepper = {program("stepper"), "6"};
  const Outcome outcome = run(1, {"--inject", "corrupt:launch=2"}, stepper);
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_NE(outcome.out, undisturbed(1, stepper).out);
}

TEST_F(Corruption, IsRepairedInEveryLaunchOfAStepAndCountedByGpu) {
  Words options = {"--verify-launches", "1"};
  for (int i = 0; i < kTrainStepLaunches; ++i) {
    options = options + Words{"--inject", "corrupt:rank=1,launch=" +
                                              std::to_string(kTrainFirstLaunches + 11 + i)};
  }
  expect_survives(2, options, train());
  expect_recoveries(Words(kTrainStepLaunches, "reexecute"));
  const json found = summary().at("verification").at("corruptions");
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found.front(), kTrainStepLaunches);
  EXPECT_THAT(verb("status").out, HasSubstr("11 time(s) on GPU"));
}

TEST_F(Corruption, TakesARollbackWhereAStrayWriteCouldNotBeUndone) {
  // Without room for copies, launches that only may write are checked but not put back.
  const Words scatter = {program("scatter")};
  expect_survives(
      1, {"--verify-launches", "1", "--undo-bytes", "0", "--inject", "corrupt:launch=3"}, scatter);
  expect_recoveries({"rollback"});
  expect_survives(1, {"--fresh", "--verify-launches", "1", "--inject", "corrupt:launch=3"},
                  scatter);
  expect_recoveries({"reexecute"});
}

TEST_F(Corruption, ASampleIsTakenAtTheRate) {
  expect_survives(1, {"--verify-launches", "0.25"}, train(40));
  EXPECT_NEAR(count("/verification/sampled"), count("/launches/total") / 4.0, 30);
  EXPECT_EQ(count("/verification/verified"), count("/verification/sampled"));
}

TEST_F(Corruption, NoAlarmIsRaisedByStreamsThreadsGraphsOrCollectives) {
  const std::vector<std::pair<int, Words>> jobs{
      {1, {program("threads")}}, {1, {program("graphs"), "plain"}},
      {1, {program("pools")}},   {1, {program("helpful"), "callback"}},
      {2, {program("overlap")}}, {2, {program("pipeline")}}};
  for (const auto& [ranks, command] : jobs) {
    SCOPED_TRACE(command.front());
    expect_survives(ranks, {"--fresh", "--verify-launches", "1"}, command);
    expect_recoveries({});
  }
}

}  // namespace
}  // namespace reprise::end_to_end
