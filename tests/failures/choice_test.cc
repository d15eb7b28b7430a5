#include "tests/failures/support.h"

namespace reprise::failures {
namespace {

TEST(TimeColumn, IsNotADurationACountOrARepair) {
  EXPECT_EQ(outcome("id,duration_s,repair time,time_s\n1,5,6,10\n2,7,9,70\n"), "0 60");
  EXPECT_EQ(outcome("repaired_at,seen\n2024-03-05,2024-03-01\n2024-03-09,2024-03-02\n"), "0 86400");
  EXPECT_EQ(outcome("booted,failed_at\n2024-01-05,2024-03-01\n2024-01-09,2024-03-02\n"), "0 86400");
  EXPECT_THAT(outcome("node,downtime_h\na,1\nb,2\n"), says("holds durations", "--time-column"));
  EXPECT_THAT(outcome("time_between_failures_h\n1\n2\n"), says("holds durations"));
  EXPECT_THAT(outcome("node,gpu\na,1\nb,2\n", {.time_unit = "s"}), says("--time-column"));
}

TEST(TimeColumn, IsNoColumnOfGapsEvenIfItIsNamed) {
  EXPECT_THAT(outcome("hours_between\n5\n3\n", {.time_column = "1"}), says("holds the gaps"));
}

TEST(Rows, ASumOrADayWithoutFailuresIsNotTakenForOne) {
  EXPECT_THAT(outcome("node,hours\na,1\nb,2\nTotal,3\n"), says("line 4 is no failure"));
  EXPECT_THAT(outcome("date,failures\n2024-01-01,3\n2024-01-02,0\n"), says("line 3 is no failure"));
  EXPECT_EQ(outcome("node,hours\n,1\nb,2\n"), "0 3600");
}

TEST(TimeColumn, IsNotTheStartOfAJobOrAPartOfADate) {
  EXPECT_THAT(outcome("job,start,status\na,2024-03-01,failed\n"),
              says("job began", "--time-column"));
  EXPECT_EQ(outcome("node,start,duration\na,2024-03-01,5\n"), "0");
  EXPECT_THAT(outcome("year,month,day\n2024,3,1\n", {.time_unit = "d"}), says("part of the date"));
}

TEST(TimeColumn, OneOfSeveralIsNamedByNameOrNumber) {
  const std::string log = "Start Time,End Time\n2024-03-01,2024-03-02\n2024-03-02,2024-03-04\n";
  EXPECT_THAT(outcome(log), says("\"Start Time\", \"End Time\"", "--time-column"));
  EXPECT_EQ(outcome(log, {.time_column = "start_time"}), "0 86400");
  EXPECT_EQ(outcome(log, {.time_column = "2"}), "0 172800");
  EXPECT_THAT(outcome(log, {.time_column = "3"}), says("no column \"3\"", "\"End Time\""));
}

std::string events(std::string_view name, std::string_view a, std::string_view b) {
  return fmt::format("time_s,{0}\n10,{1}\n20,{2}\n70,{1}\n", name, a, b);
}

TEST(Failures, AreToldFromRepairsAndSuccesses) {
  for (const auto& [failure, other] : {std::pair{"fault_start", "fault_end"},
                                       {"remove", "add"},
                                       {"DOWN", "UP"},
                                       {"failed", "completed"},
                                       {"NodeCrashed", "NodeRecovered"},
                                       {"link down", "link up"}}) {
    EXPECT_EQ(outcome(events("what", failure, other)), "0 60") << failure;
  }
  EXPECT_EQ(outcome(events("failed", "true", "false")), "0 60");
  EXPECT_EQ(outcome(events("success", "0", "1")), "0 60");
  EXPECT_EQ(parse_trace(events("event", "down", "up"), {})->rows, 3);
  EXPECT_EQ(reading(events("event", "down", "up")),
            "times are seconds from column \"time_s\"; failures are the rows where column "
            "\"event\" is \"down\"");
}

TEST(Failures, KindsOfFailureFilterNothing) {
  EXPECT_EQ(outcome(events("type", "gpu", "network")), "0 10 60");
  EXPECT_EQ(outcome(events("type", "ecc error", "fan")), "0 10 60");
  EXPECT_EQ(outcome(events("type", "front end", "power up failure")), "0 10 60");
}

TEST(Failures, AtOneInstantAllCount) { EXPECT_EQ(outcome("time_s\n5\n5\n6\n"), "0 0 1"); }

TEST(Failures, ValuesThatCannotBeClassedAskForWhere) {
  EXPECT_THAT(outcome(events("event", "down", "up") + "80,drain\n"),
              says("line 5", "\"drain\"", "--where event=VALUE"));
  EXPECT_THAT(outcome(events("event", "fault_start", "fault_over")),
              says("\"fault_over\"", "--where"));
  EXPECT_THAT(outcome(events("event", "start", "end")), says("\"start\"", "--where"));
  EXPECT_THAT(outcome(events("status", "failed", "timeout")), says("\"timeout\"", "--where"));
  EXPECT_THAT(outcome(events("status", "resolved", "resolved")), says("no value", "--where"));
  EXPECT_THAT(outcome("time_s,old,new\n1,up,down\n2,down,up\n"), says("different rows", "--where"));
}

TEST(Where, TakesAnyValueOfAColumnAndAllColumns) {
  const std::string log = "time_s,kind,rack\n1,gpu,a\n2,ecc,a\n4,fan,a\n8,GPU,b\n";
  EXPECT_EQ(outcome(log, {.where = {"Kind=gpu"}}), "0 7");
  EXPECT_EQ(outcome(log, {.where = {"kind=gpu", "2=ecc"}}), "0 1 7");
  EXPECT_EQ(outcome(log, {.where = {"kind=gpu", "rack=a", "kind=fan"}}), "0 3");
  EXPECT_THAT(outcome(log, {.where = {"kind=cpu"}}), says("no row", "\"ecc\", \"fan\", \"gpu\""));
  EXPECT_THAT(outcome(log, {.where = {"kind"}}), says("COLUMN=VALUE"));
}

TEST(Where, SaysIfItTakesRepairsToo) {
  EXPECT_THAT(reading("time_s,node,event\n1,a,down\n2,a,up\n", {.where = {"node=a"}}),
              says("including 1 where column \"event\" is \"up\""));
}

}  // namespace
}  // namespace reprise::failures
