// When quiet counts as a hang.
#include "common/protocol/machines/hang_watch.h"

#include <gtest/gtest.h>

namespace reprise::coordinator {
namespace {

using namespace std::chrono_literals;
using enum msg::Activity;

class HangWatchTest : public testing::Test {
 protected:
  // The rank at fault, or -1.
  int after(Clock::duration time, std::vector<msg::Activity> activities) {
    for (uint32_t rank = 0; rank < activities.size(); ++rank) watch_.note(rank, activities[rank]);
    watch_.pass(time);
    const std::optional<Hang> hang = watch_.verdict(std::vector<msg::Progress>(3));
    return hang ? static_cast<int>(hang->rank) : -1;
  }

  HangWatch watch_{3, std::nullopt};
};

TEST_F(HangWatchTest, TheDefaultFollowsTheStep) {
  EXPECT_EQ(after(59s, {kWaiting, kBlocked, kWaiting}), -1);
  EXPECT_EQ(after(1s, {}), 1);
  watch_.restart();
  watch_.note_step(30s);
  EXPECT_EQ(after(299s, {kWaiting, kBlocked, kWaiting}), -1);
  EXPECT_EQ(after(1s, {}), 1);
}

TEST_F(HangWatchTest, APauseThatEndedByItselfRaisesIt) {
  EXPECT_EQ(after(50s, {kWaiting, kBlocked, kWaiting}), -1);
  EXPECT_EQ(after(1s, {kWorking}), -1);
  EXPECT_EQ(after(200s, {kWaiting}), -1);
}

TEST_F(HangWatchTest, NoTimeCountsWhileAnyRankWorks) {
  EXPECT_EQ(after(24h, {kWaiting, kStopped, kWorking}), -1);
  EXPECT_EQ(after(60s, {kSleeping, kStopped, kWaiting}), 1);
}

TEST_F(HangWatchTest, AJobInWhichNobodyWaitsIsLeftAlone) {
  EXPECT_EQ(after(24h, {kSleeping, kBlocked, kGone}), -1);
  EXPECT_EQ(after(24h, {kBlocked}), -1);
}

TEST_F(HangWatchTest, AQuietJobIsSavedAtMostOnce) {
  after(5s, {kWaiting, kSleeping, kWaiting});
  EXPECT_FALSE(watch_.is_suspect());
  watch_.note_checkpoint();
  EXPECT_TRUE(watch_.is_suspect());
  after(0s, {kWorking});
  EXPECT_FALSE(watch_.is_suspect());
}

}  // namespace
}  // namespace reprise::coordinator
