// A file that two ranks share, through a rollback and a relaunch that each have steps to undo.
#include <fstream>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class ProgramsFiles : public JobTest, public testing::WithParamInterface<const char*> {
 protected:
  // Takes a checkpoint before `step`, and kills a process of `victim` five steps later.
  void lose_steps(const Process& job, int step, const std::string& victim) {
    ASSERT_TRUE(reaches(job, step));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    let_go(step);
    ASSERT_TRUE(reaches(job, step + 5));
    ASSERT_TRUE(recovers_from_killing(victim));
  }
};

TEST_P(ProgramsFiles, RollBackWithTheJob) {
  const Words command = {program("files"), GetParam()};
  for (const int step : {5, 10, 15, 20}) hold(step);
  Process job = start(2, {}, command);
  ASSERT_NO_FATAL_FAILURE(lose_steps(job, 5, "files"));
  let_go(10);
  ASSERT_NO_FATAL_FAILURE(lose_steps(job, 15, "reprise-agent"));
  let_go(20);
  const Outcome finished = job.wait();
  EXPECT_THAT(finished, ExitedWith(0));
  expect_undisturbed(finished.out, 2, command);
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

INSTANTIATE_TEST_SUITE_P(Programs, ProgramsFiles,
                         testing::Values("mapped_open", "mapped_closed", "mapped_each_step",
                                         "protected", "grown", "written"));

TEST_F(ProgramsFiles, OutsidersLinesStayOrAreKeptAside) {
  const Words command = {program("files"), "written"};
  for (const int step : {5, 10}) hold(step);
  Process job = start(1, {}, command);
  ASSERT_TRUE(reaches(job, 5));
  ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
  let_go(5);
  ASSERT_TRUE(reaches(job, 10));
  const std::string theirs = "theirs\n";
  for (const char* log : {"held.log", "reopened.log"})
    std::ofstream(path(log), std::ios::app) << theirs;
  ASSERT_TRUE(recovers_from_killing("files"));
  let_go(10);
  const Outcome finished = job.wait();
  EXPECT_THAT(finished, ExitedWith(0));

  const std::string lines = undisturbed(1, command).files.at("held.log");
  EXPECT_EQ(read("held.log"), lines);
  EXPECT_THAT(finished.err, HasSubstr("job/files/displaced/1"));
  EXPECT_THAT(read("job/files/displaced/1" + path("held.log")), testing::EndsWith(theirs));
  EXPECT_THAT(verb("gc").out, HasSubstr("job/files/displaced holds"));
  std::string reopened = read("reopened.log");
  ASSERT_THAT(reopened, HasSubstr(theirs));
  EXPECT_EQ(reopened.erase(reopened.find(theirs), theirs.size()), lines);
}

}  // namespace
}  // namespace reprise::end_to_end
