// Programs unlike the example.
#include <sys/stat.h>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

using Programs = JobTest;

TEST_F(Programs, MessagesInFlightSplitCommunicatorsAndStreamsSurvive) {
  const Words command = {program("exchange"), "24"};
  const Words options = {"--every",  "10launches",
                         "--inject", "kill:rank=1,launch=17",
                         "--inject", "sticky:rank=3,launch=38",
                         "--inject", "preempt:rank=2,launch=55"};
  const Outcome outcome = run_and_resume(4, options, command);
  expect_undisturbed(outcome.out, 4, command);
  expect_recoveries({"rollback", "rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(Programs, LaunchesCutShortOnSeveralStreamsAreSurvived) {
  expect_survives(2,
                  {"--every", "10launches", "--inject", "kernel:launch=12", "--inject",
                   "kernel:rank=1,launch=19", "--inject", "kernel:launch=26"},
                  {program("exchange"), "12"});
  EXPECT_EQ(events("recovery").size(), 3);
  expect_never_from_the_beginning();
}

TEST_F(Programs, EveryRouteToTheDriverIsIntercepted) {
  expect_survives(
      1, {"--every", "5launches", "--inject", "kernel:launch=6", "--inject", "kill:launch=13"},
      {program("routes")});
  EXPECT_EQ(count("/launches/not_idempotent"), 16);
  expect_recoveries({"reexecute", "rollback"});
  expect_never_from_the_beginning();
}

TEST_F(Programs, ThreadsOnTheirOwnStreamsSurvive) {
  expect_survives(1,
                  {"--every", "50launches", "--inject", "kernel:launch=70", "--inject",
                   "sticky:launch=170", "--inject", "kill:launch=270"},
                  {program("threads")});
  EXPECT_EQ(count("/launches/total"), 300);
  EXPECT_EQ(events("recovery").size(), 3);
  expect_never_from_the_beginning();
}

TEST_F(Programs, ALaunchBehindAReceiveIsNotWaitedFor) {
  expect_survives(2, {"--every", "4launches", "--inject", "sticky:launch=9"},
                  {program("pipeline")});
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
}

TEST_F(Programs, APendingCollectiveIsNotWaitedFor) { expect_survives(2, {}, {program("overlap")}); }

TEST_F(Programs, WhatAScriptSaysOfADeathIsUndoneWithIt) {
  expect_survives(1, {"--every", "4launches", "--inject", "kill:launch=6"},
                  {"sh", "-c", program("stepper") + " 10; echo status $?"});
  expect_recoveries({"rollback"});
}

TEST_F(Programs, TheFirstRankReadsStdinThroughAResume) {
  const std::string job = "read a; " + program("stepper") + " 4 > /dev/null; read b; echo $a $b";
  const std::string reprise =
      reprise_program() + " run --inject preempt:launch=2 -- sh -c '" + job + "'";
  const Outcome outcome =
      Process({"/bin/sh", "-c", "printf 'one\\ntwo\\n' | " + reprise + " || " + reprise},
              surroundings_)
          .wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, HasSubstr("relaunch from checkpoint 1"));
  EXPECT_EQ(outcome.out, "one two\n");
}

TEST_F(Programs, NoEnvironmentIsNeeded) {
  const Words command = {"/usr/bin/env", "-i", reprise_program(), "run", "--", "echo", "hi"};
  EXPECT_EQ(Process(command, surroundings_).wait().out, "hi\n");
}

TEST_F(Programs, FilesRollBack) {
  const Words command = {program("stepper"), "16", "files"};
  expect_survives(
      2, {"--every", "6launches", "--inject", "kill:launch=3", "--inject", "kill:rank=1,launch=10"},
      command);
  EXPECT_EQ(undisturbed(2, command).files.size(), 3);
  expect_recoveries({"rollback", "rollback"});
  EXPECT_GT(events("recovery").at(1).at("checkpoint"), 0);
}

TEST_F(Programs, AJobMayBeAShellScript) {
  write("job.sh", "#!/bin/sh\nset -e\necho before\n\"$@\"\necho after\n");
  ASSERT_EQ(chmod(path("job.sh").c_str(), 0755), 0);
  expect_survives(
      1, {"--every", "4launches", "--inject", "sticky:launch=6", "--inject", "kill:launch=10"},
      {path("job.sh"), program("stepper"), "12"});
  expect_recoveries({"rollback", "rollback"});
  expect_never_from_the_beginning();
}

TEST_F(Programs, AScriptOfShortProgramsIsCheckpointed) {
  const std::string once = program("aliasing") + "; ";
  expect_survives(1, {"--every", "4launches", "--inject", "kill:launch=7"},
                  {"sh", "-c", once + once + once});
  expect_never_from_the_beginning();
}

TEST_F(Programs, MpisCxxBindingsWork) {
  const Outcome outcome = run(3, {}, {program("bindings")});
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, "the ranks add up to 3\n");
}

TEST_F(Programs, AJobNeedsNeitherCudaNorMpi) {
  const Outcome outcome = run(1, {}, {"sh", "-c", "echo out; echo complaint >&2"});
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, "out\n");
  EXPECT_THAT(outcome.err, HasSubstr("complaint\n"));
}

TEST_F(Programs, AFinishedJobRunsAgainOnlyWhenFresh) {
  const Words command = {program("stepper"), "3"};
  expect_survives(1, {}, command);
  const Outcome again = run(1, {}, command);
  EXPECT_THAT(again, ExitedWith(0));
  EXPECT_THAT(again.out, IsEmpty());
  EXPECT_THAT(again.err, HasSubstr("--fresh"));
  expect_survives(1, {"--fresh"}, command);
}

}  // namespace
}  // namespace reprise::end_to_end
