// Where ranks are placed, and which spare takes over.
#include <gmock/gmock.h>

#include "coordinator/supervisor/host_pool.h"

namespace reprise {
namespace {

using testing::ElementsAre;

HostPool pool_of(const char* hosts, uint32_t ranks) { return {parse_hosts(hosts).take(), ranks}; }

TEST(HostPool, SlotsAreFilledInOrderAndWithoutThemRanksAreSpread) {
  EXPECT_THAT(pool_of("a:2,b:4,c:4", 3).host_of_each_rank(), ElementsAre("a", "a", "b"));
  EXPECT_THAT(pool_of("a, b,c", 4).host_of_each_rank(), ElementsAre("a", "a", "b", "c"));
  EXPECT_THAT(pool_of("", 4).host_of_each_rank(), ElementsAre());
}

TEST(HostPool, RanksMoveTogetherToASpareWithRoom) {
  HostPool pool = pool_of("a:2,b:2,small:1,c:2,d:2", 4);
  EXPECT_FALSE(pool.blame("a"));
  EXPECT_TRUE(pool.blame("a"));
  EXPECT_EQ(pool.replace("a"), "c");
  EXPECT_EQ(pool.replace("c"), "d");
  EXPECT_THAT(pool.host_of_each_rank(), ElementsAre("d", "d", "b", "b"));
  EXPECT_EQ(pool_of("a,b", 4).replace("a"), "");
}

TEST(HostPool, AListThatCouldBeMisreadIsRefused) {
  for (const char* text : {"a,,b", "a:0", "a:x", "a:2,b", "a,a", "-oProxy", "n[1-2]", "a b"})
    EXPECT_FALSE(parse_hosts(text)) << text;
}

}  // namespace
}  // namespace reprise
