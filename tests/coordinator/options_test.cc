// How flags are read.
#include <gtest/gtest.h>

#include "coordinator/supervisor/run_options.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

TEST(Options, TimesAndSizesNeedTheirUnits) {
  EXPECT_EQ(parse_duration("1.5m").take(), 90s);
  EXPECT_EQ(parse_size("256MiB").take(), 256 * kMiB);
  EXPECT_EQ(parse_size("0").take(), 0);
  for (const char* text : {"", "30", "-1s", "1e3s", "nans", "99999999999h"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
  for (const char* text : {"", "MiB", "-1", "1 MiB", "1MB"}) EXPECT_FALSE(parse_size(text)) << text;
}

TEST(Options, ARepeatedInjectionIsASecondFault) {
  const msg::Plan plan =
      plan_from({.ranks = "2",
                 .injections = {"kill:launch=3,rank=1", "kill:launch=3,rank=1", "sticky:after=2s"},
                 .command = {"true"}})
          .take();
  ASSERT_EQ(plan.injections.size(), 3);
  EXPECT_NE(plan.injections[0].name, plan.injections[1].name);
  EXPECT_EQ(std::pair(plan.injections[1].rank, plan.injections[1].launch), std::pair(1U, 3UL));
  EXPECT_EQ(plan.injections[2].rank, 0);
  EXPECT_EQ(plan.injections[2].after_nanoseconds, 2'000'000'000);
}

TEST(Options, AnInjectionNeedsExactlyOneMoment) {
  for (const char* text : {"kill", "kill:", "kill:rank=0", "kill:launch=1,after=1s",
                           "kill:launch=1,launch=2", "kill:launch=1,"}) {
    EXPECT_FALSE(plan_from({.injections = {text}, .command = {"true"}})) << text;
  }
}

}  // namespace
}  // namespace reprise
