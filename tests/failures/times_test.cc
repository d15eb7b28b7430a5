#include "tests/failures/support.h"

namespace reprise::failures {
namespace {

std::string column(std::string_view name, std::string_view first, std::string_view second) {
  return fmt::format("{}\tnode\n{}\ta\n{}\tb\n", name, first, second);
}

TEST(Dates, EverySpellingIsTheSameInstant) {
  for (const char* time :
       {"2024-03-01T13:30:00", "2024-03-01 13:30", "2024/3/1 13:30:00.000", "01.03.2024 13:30",
        "1 Mar 2024 13:30", "01-MAR-24 13:30", "Mar 1, 2024 1:30 PM", "Fri Mar  1 13:30:00 2024",
        "March 1st, 2024 at 1:30 p.m.", "20240301T133000", "13:30 2024-03-01"}) {
    EXPECT_EQ(outcome(column("time", "2024-02-29", time)), "0 135000") << time;
  }
}

TEST(Dates, ZonesAndFractionsCount) {
  for (const char* time : {"2024-03-01T01:00:00.25+01:00", "2024-02-29t18:30:00,25-0530",
                           "2024-03-01 12:00:00.25 AM UTC", "Thu, 29 Feb 2024 19:00:00.25 EST",
                           "Fri Mar 1 01:00:00.25 CET 2024", "01/Mar/2024:02:00:00.25 +0200",
                           "2024-03-01 08:00:00.25 +0800 CST", "29-Feb-2024 16:00:00.25 -0800",
                           "Thu Feb 29 16:00:00.25 -0800 2024"}) {
    EXPECT_EQ(outcome(column("time", "2024-03-01T00:00:00Z", time)), "0 0.25") << time;
  }
}

TEST(Dates, ZonesThatCannotBeComparedAreRefused) {
  EXPECT_EQ(outcome(column("time", "2024-03-01 12:00 IST", "2024-03-01 12:01 IST")), "0 60");
  for (const char* time : {"2024-03-01 12:01", "2024-03-01 12:01 IST"}) {
    EXPECT_THAT(outcome(column("time", "2024-03-01 12:00Z", time)), says("line 3", "time zone"));
  }
  EXPECT_THAT(outcome("time,tz\n2024-03-01 12:00,UTC\n2024-03-01 12:00,CET\n"),
              says("line 3", "\"CET\""));
}

TEST(Dates, OtherRowsOrTheFlagSettleTheOrder) {
  const std::string log = "time,event\n01/02/2024,down\n02/02/2024,down\n";
  EXPECT_THAT(outcome(log), says("line 2", "\"01/02/2024\"", "--date-order"));
  EXPECT_EQ(outcome(log, {.date_order = "dmy"}), "0 86400");
  EXPECT_EQ(outcome(log, {.date_order = "MDY"}), "0 2678400");
  EXPECT_EQ(outcome(log + "13/02/2024,up\n"), "0 86400");
  EXPECT_EQ(outcome(log + "02/13/2024,up\n"), "0 2678400");
  EXPECT_THAT(outcome(log + "13/02/2024,up\n02/13/2024,up\n"),
              says("line 4", "line 5", "one order"));
  EXPECT_THAT(outcome(log + "02/13/2024,down\n", {.date_order = "dmy"}),
              says("line 4", "day first"));
  EXPECT_THAT(outcome(column("time", "24/03/01", "24/03/02")), says("year first"));
}

TEST(Dates, DayAndTimeOfDayMayBeInTwoColumns) {
  const std::string log =
      "date,downtime,time\n2024-03-01,01:00,11:59 PM\n2024-03-02,02:00,12:00 AM\n";
  EXPECT_EQ(outcome(log), "0 60");
  EXPECT_EQ(outcome(log, {.time_column = "time"}), "0 60");
  EXPECT_THAT(reading(log), says("columns \"date\" and \"time\""));
  EXPECT_EQ(outcome("date time node\n2024-03-01 12:00 a\n2024-03-01 12:01 b\n"), "0 60");
  EXPECT_EQ(outcome("date,time\n20240301,12:00\n20240301,12:01\n"), "0 60");
}

TEST(Dates, WhatIsNoInstantIsRefused) {
  EXPECT_THAT(outcome(column("time", "2023-02-28", "2023-02-29")), says("line 3", "calendar"));
  EXPECT_THAT(outcome(column("time", "2024-03-01", "2024-03-01 25:00")), says("line 3", "25:00"));
  EXPECT_THAT(outcome(column("time", "Mar 1 12:00:00", "Mar 2 12:00:00")), says("no year"));
  EXPECT_THAT(outcome(column("time", "12:00:00", "13:00:00")), says("no date"));
  EXPECT_THAT(outcome(column("time", "1970-01-01", "2024-03-01")), says("line 2", "years apart"));
}

TEST(Numbers, TheUnitComesFromTheFlagOrElseTheName) {
  EXPECT_EQ(outcome(column("time_ms", "500", "2000")), "0 1.5");
  EXPECT_EQ(outcome(column("Time (hours)", "1", "1.5")), "0 1800");
  EXPECT_EQ(outcome(column("timeMin", "-1", "1e0")), "0 120");
  EXPECT_EQ(outcome(column("time_ms", "1", "2"), {.time_unit = "Days"}), "0 86400");
  EXPECT_THAT(outcome(column("time", "3.5", "348")), says("from 3.5 to 348", "--time-unit"));
  EXPECT_THAT(outcome(column("time", "3 h", "5 h")), says("line 2", "unit after the number"));
  EXPECT_THAT(outcome(column("hour", "3", "5")), says("--time-unit"));
  EXPECT_THAT(outcome("1\n", {.time_unit = "weeks"}), says("\"weeks\"", "ns, us, ms"));
}

TEST(Numbers, UnixTimeIsKnownByItsSize) {
  EXPECT_EQ(outcome(column("time", "1709294400", "1709294400.1")), "0 0.1");
  EXPECT_EQ(outcome(column("time", "1709294400000", "1709294400100")), "0 0.1");
  EXPECT_EQ(outcome(column("time", "1709294400000000000", "1709294400000000001")), "0 1e-09");
  EXPECT_THAT(outcome(column("time", "1709294400", "1709294400100")), says("--time-unit"));
  EXPECT_THAT(outcome(column("time", "1.70929E+12", "1.70931E+12")), says("line 2", "rounded"));
}

TEST(Numbers, DatesInDigitsAreNotUnixTime) {
  EXPECT_EQ(outcome(column("time", "20240229", "20240301")), "0 86400");
  EXPECT_EQ(outcome(column("time", "20240301115900", "20240301120000")), "0 60");
  EXPECT_THAT(outcome(column("time", "2024030112", "2024030113")), says("--time-unit"));
}

TEST(Numbers, TheColumnSettlesTheDecimalMark) {
  EXPECT_EQ(outcome("time_s;node\n1,5;a\n2,750;b\n"), "0 1.25");
  EXPECT_EQ(outcome("time_s\n1,5\n2,75\n"), "0 1.25");
  EXPECT_EQ(outcome(column("time_s", "0,5", "1.000")), "0 999.5");
  EXPECT_EQ(outcome(column("time_s", "0.5", "1,000")), "0 999.5");
  EXPECT_EQ(outcome(column("time_s", "1.250", "2.500")), "0 1.25");
  EXPECT_THAT(outcome(column("time_s", "1,250", "2,500")), says("line 2", "1250 or 1.25"));
  EXPECT_THAT(outcome("time_s;node\n900;a\n1.250;b\n"), says("line 3", "1.25 or 1250"));
  EXPECT_THAT(outcome(column("time_s", "1.5", "2,5")), says("decimal point", "decimal comma"));
}

}  // namespace
}  // namespace reprise::failures
