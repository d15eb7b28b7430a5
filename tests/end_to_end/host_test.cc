// State outside CUDA and MPI, through a checkpoint, a kill, a stop and a resume.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class ProgramsHost : public JobTest, public testing::WithParamInterface<const char*> {
 protected:
  // As on a machine that has been up for this much longer.
  Process start_ahead(int seconds) {
    const std::string lead = std::to_string(seconds);
    return {
        Words{"/usr/bin/unshare", "-rT", "--monotonic", lead, "--boottime", lead, reprise_program(),
              "run", "--dir", job_directory_, "--summary", "summary.json", "--"} +
            command_,
        surroundings_};
  }

  void checkpoint_and_kill(const Process& job, int step) {
    ASSERT_TRUE(reaches(job, step));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    let_go(step);
    ASSERT_TRUE(reaches(job, step + 5));
    ASSERT_TRUE(recovers_from_killing("host"));
  }

  const Words command_ = {program("host"), GetParam()};
};

TEST_P(ProgramsHost, SurvivesARollbackAndAReboot) {
  for (const int step : {5, 10, 15, 20}) hold(step);
  Process first = start_ahead(1'000'000);
  ASSERT_NO_FATAL_FAILURE(checkpoint_and_kill(first, 5));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  const Outcome stopped = first.wait();
  let_go(10);

  Process second = start_ahead(0);
  ASSERT_NO_FATAL_FAILURE(checkpoint_and_kill(second, 15));
  let_go(20);
  const Outcome finished = second.wait();
  EXPECT_THAT(finished, ExitedWith(0));
  expect_undisturbed(stopped.out + finished.out, 1, command_);
  expect_recoveries({"rollback", "relaunch", "rollback"});
  expect_never_from_the_beginning();
}

INSTANTIATE_TEST_SUITE_P(Programs, ProgramsHost,
                         testing::Values("threads", "children", "timers", "clocks", "renames"));

}  // namespace
}  // namespace reprise::end_to_end
