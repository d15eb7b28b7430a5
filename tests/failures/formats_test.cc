#include "tests/failures/support.h"

namespace reprise::failures {
namespace {

TEST(Delimited, EverySeparatorGivesTheSameTraceAndReading) {
  const std::string clean = "time,node\n2024-03-01 12:00:00,a\n2024-03-01 12:01:00,b\n";
  for (const std::string_view separator : {",", ", ", ";", "\t", "|", " | ", " ", "    "}) {
    std::string log;
    for (const char c : clean) log += c == ',' ? separator : std::string_view(&c, 1);
    EXPECT_EQ(outcome(log), "0 60") << log;
    EXPECT_EQ(reading(log), "times are dates from column \"time\"; every row is a failure") << log;
  }
}

TEST(Delimited, WhatSurroundsTheRowsChangesNothing) {
  for (const char* log : {
           "\xEF\xBB\xBFtime_s,node\r\n10,a\r\n70,b\r\n",
           "time_s,node\r10,a\r70,b",
           "Failures, cluster A\nExported 2024-03-01\n\nTIME_S,NODE\n70,b\n,\n\n10,a\n",
           "Failure times,\n2024,\ntime_s,node\n10,a\n70,b\n",
           "# a \"comment\ntime_s,node\n10,a\n# 20,c\n70,b\n",
           "# time_s node\n10 a\n70 b\n",
           "Log\ntime_s,node\n10,a\nLog\n\xEF\xBB\xBFTime_s,Node\n70,b\n",
           "sep=;\ntime_s;node;\n10;a;\n70;b;\n",
           "| time_s | node |\n|---|---|\n| 10 | a |\n| 70 | b |\n",
           "\"time_s\",note\n\"10\",\"a, \"\"b\"\"\n30,c\"\n70,\"big\" job\n",
           ",time_s,note\n0,10,a;b\n1,70,c;d\n",
           "seconds\n10\n70\n",
           "```csv\ntime_s\n10\n70\n```\n",
       }) {
    EXPECT_EQ(outcome(log), "0 60") << log;
  }
}

TEST(Delimited, NeedsNoHeader) {
  EXPECT_EQ(outcome("10\n70\n", {.time_unit = "s"}), "0 60");
  EXPECT_EQ(outcome("Cluster A\n10,a\n70,b\n", {.time_unit = "s"}), "0 60");
  EXPECT_EQ(outcome("Mar 1, 2024\nMar 2, 2024\n"), "0 86400");
  EXPECT_EQ(outcome("2024-03-01 12:00 a fan\n2024-03-01 12:01 b power supply\n"), "0 60");
  EXPECT_THAT(outcome("5 101\n7 102\n", {.time_unit = "s"}), says("columns 1, 2", "--time-column"));
}

TEST(Delimited, ABrokenFirstRowIsNeitherTitleNorHeader) {
  EXPECT_THAT(outcome("time_s,node\nsoon,a\n10,b\n70,c\n"), says("line 2", "\"soon\""));
  EXPECT_THAT(outcome("soon,a\n10,a\n70,c\n", {.time_unit = "s"}), says("line 1", "\"soon\""));
  EXPECT_THAT(outcome("n/a\n10\n70\n", {.time_unit = "s"}), says("line 1", "\"n/a\""));
  EXPECT_THAT(outcome(",a,x\n10,a,y\n", {.time_unit = "s"}), says("line 1", "no time"));
  EXPECT_THAT(outcome("time_s,node\n#N/A,a\n10,b\n"), says("line 2", "#N/A"));
  EXPECT_THAT(outcome("2024-03-0\n2024-03-02\n"), says("line 1", "\"2024-03-0\""));
}

TEST(Delimited, RowsThatCouldBeMisreadAreRefused) {
  EXPECT_THAT(outcome("time_s,node\n10,a\n70,5,b\n80,c\n"), says("line 3", "3 fields"));
  EXPECT_THAT(outcome("time_s,node\n10,\"a\n70,b\n"), says("line 2", "quote"));
  EXPECT_THAT(outcome("time_s,node\n10,a\nnode,time_s\nb,70\n"), says("line 3", "another order"));
  EXPECT_THAT(outcome("id,time\n1,2024-03-01\n#2,2024-03-02\n"), says("line 3", "comment"));
  EXPECT_THAT(outcome("time_s,kind\n10,gpu\n70\n", {.where = {"kind=gpu"}}),
              says("line 3 ends before column \"kind\""));
}

TEST(Text, Utf16IsReadInBothByteOrders) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : std::string_view("time_s\tnode\r\n10\ta\r\n70\tb\r\n")) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  EXPECT_EQ(outcome(little), "0 60");
  EXPECT_EQ(outcome(big), "0 60");
  EXPECT_THAT(outcome(little + "x"), says("UTF-16 is broken"));
  EXPECT_THAT(outcome(little.substr(2)), says("not text"));
}

TEST(Text, ALogWithoutEventsIsRefused) {
  for (const char* log :
       {"", "\n\n", "time,node\n", "# nothing\n", "[]", "{}", "{\"events\": []}"}) {
    EXPECT_THAT(outcome(log), says("no events")) << log;
  }
}

TEST(Json, EveryShapeGivesTheSameTrace) {
  for (const char* log : {
           R"([{"time": 10, "node": "a"}, {"node": "b", "Time": "70"}])",
           R"([70, 10.0])",
           R"(["2024-03-01T12:00:00Z", "2024-03-01T12:01:00Z"])",
           R"([[10, "a"], [70, "b"]])",
           R"({"time": 5, "tags": ["x"], "log": {"events": [{"time": 10}, {"time": 70}]}})",
           R"({"anything": [10, 70]})",
           R"([{"a": {"time": 10}, "b": [{"time": 1}]}, {"a": {"time": 70}, "c": [1, [2]]}])",
           "\xEF\xBB\xBF{\"time\": 10, \"gpus\": [1]}\r\n\r\n{\"time\": 70}\r\n",
           "{\n\"time\": 10\n}\n{\n\"time\": 70\n}",
           "[{\"time\": 10}]\n[{\"time\": 70}]",
       }) {
    EXPECT_EQ(outcome(log, {.time_unit = "s"}), "0 60") << log;
  }
}

TEST(Json, NestedFieldsHaveDottedNames) {
  EXPECT_EQ(
      outcome(R"([{"a": {"x": 1, "k": "gpu"}}, {"a": {"x": 2}}, {"a": {"x": 4, "k": "gpu"}}])",
              {.time_column = "a.x", .time_unit = "s", .where = {"a.k=gpu"}}),
      "0 3");
}

TEST(Json, ErrorsNameTheElementOrLine) {
  EXPECT_THAT(outcome(R"([{"time_s": 1}, {"node": "a"}])"), says("element 2", "no time"));
  EXPECT_THAT(outcome("{\"time_s\": 1}\n\n{\"time_s\": null}\n"), says("line 3", "no time"));
  EXPECT_THAT(outcome("{\"time_s\": 1}\n{\"time_s\": 2"), says("line 2", "JSON is broken"));
  EXPECT_THAT(outcome("{\"time_s\": 1}\ndone\n"), says("line 2", "not JSON"));
  EXPECT_THAT(outcome(R"([{"time_s": 1, "time_s": 2}])"), says("\"time_s\" twice"));
  EXPECT_THAT(outcome(R"({"a": [1], "b": [2]})"), says("\"a\" or in \"b\""));
}

TEST(Json, DeepNestingIsRefused) {
  EXPECT_THAT(outcome(std::string(1'000'000, '[')), says("nested over 64 deep"));
}

TEST(Text, EveryPrefixOfALogIsReadOrRefusedWithARemedy) {
  for (const std::string_view log : {
           "T\n\"time\";note\n\"Fri, 1 Mar 2024 1:00:00.5 p.m. +01:00\";\"a\nb\"\n# "
           "c\n1.234,5;up\n",
           "JobID  State    End\n----- ------ ------\n1     FAILED 170000\n1.0   FAILED",
           R"({"events": [{"time": 1e9, "a": [1, {"b": null}], "": {"": 2}}, [1, [2]], 3]})",
       }) {
    for (size_t size = 0; size <= log.size(); ++size) {
      const Result<FailureTrace> trace = parse_trace(log.substr(0, size), {});
      EXPECT_FALSE(trace ? trace->seconds.empty() : trace.error().remedy.empty());
    }
  }
}

}  // namespace
}  // namespace reprise::failures
