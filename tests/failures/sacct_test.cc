#include "tests/failures/support.h"

namespace reprise::failures {
namespace {

constexpr std::string_view kAligned =
    R"(JobID           JobName  Partition      State                 End
------------ ---------- ---------- ---------- -------------------
101           big train        gpu  NODE_FAIL 2024-03-01T12:00:00
101.batch         batch                FAILED 2024-03-01T12:00:01
102                 add        gpu  COMPLETED 2024-03-01T12:00:30
102.0            python                FAILED 2024-03-01T12:00:30
103_1              eval        cpu OUT_OF_ME+ 2024-03-01T12:01:00
104                eval        gpu CANCELLED+ 2024-03-01T12:02:00
105                eval        gpu    RUNNING             Unknown
)";

TEST(Sacct, FailedJobsCountOnceAtTheirEnd) {
  EXPECT_EQ(outcome(kAligned), "0 60");
  EXPECT_EQ(parse_trace(kAligned, {})->rows, 5);
  EXPECT_THAT(reading(kAligned), says("column \"End\"", "jobs where the state is NODE_FAIL"));
  EXPECT_EQ(outcome(std::string(kAligned) + std::string(kAligned)), "0 60");
}

TEST(Sacct, ParsableOutputIsReadWithAndWithoutTheLastBar) {
  for (const char* bar : {"", "|"}) {
    EXPECT_EQ(outcome(fmt::format("JobID|Start|End|State{0}\n"
                                  "1|None|Unknown|PENDING{0}\n"
                                  "2|2024-03-01T01:00:00|2024-03-01T12:00:00|PREEMPTED{0}\n"
                                  "3|2024-03-01T02:00:00|2024-03-01T12:00:10|CANCELLED by 7{0}\n"
                                  "4|2024-03-01T03:00:00|2024-03-01T12:01:00|BOOT_FAIL{0}\n",
                                  bar)),
              "0 60");
  }
}

TEST(Sacct, JsonIsRead) {
  EXPECT_EQ(outcome(R"({"meta": {"command": ["sacct"]}, "warnings": [], "jobs": [
      {"job_id": 1, "state": {"current": ["FAILED"]}, "time": {"start": 1, "end": 1709294400},
       "steps": [{"state": ["FAILED"], "time": {"end": 1709294401}}]},
      {"job_id": 2, "state": {"current": ["RUNNING"]}, "time": {"start": 2, "end": 0}},
      {"job_id": 3, "state": {"current": "NODE_FAIL"}, "time": {"start": 3, "end": 1709294460}}]})"),
            "0 60");
}

TEST(Sacct, WhereNarrowsTheFailedJobsOrReplacesTheStates) {
  EXPECT_EQ(outcome(kAligned, {.where = {"partition=gpu"}}), "0");
  EXPECT_EQ(outcome(kAligned, {.where = {"state=out_of_memory", "state=cancelled"}}), "0 60");
}

TEST(Sacct, OutputThatLacksAColumnGetsTheCommand) {
  const auto command = says("--format JobID,State,End");
  for (const auto& [log, cause] : {
           std::pair{"JobID|State|ExitCode\n1|FAILED|1:0\n", "no column End"},
           {"JobID|Start|State\n1|2024-03-01T12:00:00|FAILED\n", "no column End"},
           {"JobID|End\n1|2024-03-01T12:00:00\n", "no column State"},
           {"State|End\nFAILED|2024-03-01T12:00:00\n", "no column JobID"},
           {"1|FAILED|2024-03-01T12:00:00\n1.batch|FAILED|2024-03-01T12:00:00\n", "no header"},
           {"JobID|State|End\n12345678_10+|FAILED|2024-03-01T12:00:00\n", "cut off"},
       }) {
    EXPECT_THAT(outcome(log), testing::AllOf(says(cause), command));
  }
}

TEST(Sacct, NoJobIsPassedOverInSilence) {
  const std::string log = "JobID|State|End\n1|FAILED|2024-03-01T12:00:00\n";
  EXPECT_THAT(outcome(log + "2|FAILED|Unknown\n"), says("line 3", "\"Unknown\""));
  EXPECT_THAT(outcome(log + "2|P+|2024-03-01T12:00:00\n"), says("line 3", "\"P+\"", "--where"));
  EXPECT_THAT(outcome("JobID|State|End\n1|RUNNING|Unknown\n"), says("no job is in the state"));
}

}  // namespace
}  // namespace reprise::failures
