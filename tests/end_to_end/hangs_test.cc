// Jobs that hang, and jobs that only seem to.
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr int kRanks = 3;

class Hangs : public JobTest {
 protected:
  static Words pausing(const char* how, const char* seconds = "0") {
    return {program("pauses"), how, seconds};
  }
  // The fault passes once the job has met it.
  void expect_passing_hang(const char* how, const Words& options, const char* words) {
    write("fault", "");
    Process job = start(kRanks, options, pausing(how));
    ASSERT_TRUE(job.says("held up"));
    std::filesystem::remove(path("fault"));
    const Outcome outcome = job.wait();
    EXPECT_THAT(outcome, ExitedWith(0));
    expect_undisturbed(outcome.out, kRanks, pausing("none"));
    expect_recoveries({"rollback"});
    EXPECT_EQ(events("recovery").at(0).at("rank"), kRanks - 1);
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
  void expect_no_hang(const char* how) {
    const Outcome outcome = run(2, {"--hang-timeout", "500ms"}, pausing(how, "3"));
    expect_undisturbed(outcome.out, 2, pausing("none"));
    expect_recoveries({});
  }
};

TEST_F(Hangs, TheStoppedRankIsNamedAndNotThoseThatWaitInNccl) {
  expect_survives(
      kRanks,
      {"--every", "40launches", "--hang-timeout", "1s", "--inject", "hang:rank=1,launch=60"},
      train());
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
  EXPECT_EQ(events("recovery").at(0).at("rank"), 1);
}

TEST_F(Hangs, ARankThatNeverEntersACollectiveIsNamed) {
  expect_passing_hang("block", {"--every", "3launches", "--hang-timeout", "1s"}, "it is blocked");
  expect_never_from_the_beginning();
}

TEST_F(Hangs, ARankThatSleepsFarBeyondTheTimeoutIsNamed) {
  expect_passing_hang("doze", {"--hang-timeout", "300ms"}, "it sleeps");
}

TEST_F(Hangs, ARankThatWaitsForAMessageInsteadOfACollectiveIsNamed) {
  expect_passing_hang("deadlock", {"--hang-timeout", "1s"}, "the fewest collectives");
}

TEST_F(Hangs, OneThatComesBackEndsTheJob) {
  write("fault", "");
  const Outcome outcome = run(kRanks, {"--hang-timeout", "500ms"}, pausing("block"));
  EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
  EXPECT_THAT(outcome.err, ContainsRegex("rank 2: a hang .* came back"));
  expect_recoveries({"rollback"});
}

TEST_F(Hangs, ALongKernelIsNone) { expect_no_hang("kernel"); }
TEST_F(Hangs, ALongHostPhaseIsNone) { expect_no_hang("compute"); }
TEST_F(Hangs, ASleepIsNone) { expect_no_hang("sleep"); }
TEST_F(Hangs, AWorkerThreadsSleepIsNone) { expect_no_hang("worker"); }
TEST_F(Hangs, SlowStorageIsNone) { expect_no_hang("storage"); }

}  // namespace
}  // namespace reprise::end_to_end
