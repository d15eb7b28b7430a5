#include "common/protocol/cut_position.h"

#include <gtest/gtest.h>

namespace reprise {
namespace {

constexpr CountedCall kWorld[] = {{.key = 1, .members = 4}};
constexpr CountedCall kPair[] = {{.key = 2, .members = 2}};

TEST(CutPosition, MovesOnlyUntilItReachesTheTargets) {
  CutPosition position;
  position.enter(kWorld);
  position.converge({.cut = 7, .round = 1, .targets = {{1, 2, 4}}});
  EXPECT_TRUE(position.is_behind(kWorld));
  position.enter(kWorld);
  EXPECT_FALSE(position.is_behind(kWorld));
  EXPECT_EQ(position.report(true), (msg::Position{7, 1, {{1, 2, 4}}, true}));
}

TEST(CutPosition, FindsItsAimByTheKernelsBeforeIt) {
  CutPosition position;
  position.converge({.cut = 1, .aim = {{5, 6}, true}});
  for (const uint64_t kernel : {6, 5, 9, 6, 5}) {
    position.note_launch(kernel);
    EXPECT_FALSE(position.is_at_aim(false));
  }
  position.note_launch(6);
  EXPECT_TRUE(position.is_at_aim(false));
  position.enter(kWorld);
  EXPECT_FALSE(position.is_at_aim(true));
}

TEST(CutPosition, PassesOneTargetToReachAnother) {
  CutPosition position;
  position.enter(kWorld);
  position.enter(kPair);
  position.converge({.cut = 1, .targets = {{1, 2, 4}, {2, 1, 2}}});
  EXPECT_TRUE(position.is_behind(kPair));
}

TEST(CutPosition, IsBehindOnAnUnknownKeyOnlyAtItsFirstCall) {
  CutPosition position;
  position.converge({.cut = 1, .targets = {{2, 1, 2}}});
  EXPECT_FALSE(position.is_behind(kWorld));
  EXPECT_FALSE(position.is_behind({}));
  EXPECT_TRUE(position.is_behind(kPair));
  position.end_cut();
  EXPECT_FALSE(position.is_behind(kPair));
}

}  // namespace
}  // namespace reprise
