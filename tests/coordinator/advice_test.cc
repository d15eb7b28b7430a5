// Where a checkpoint is cut, where it goes, and who stores what.
#include <gtest/gtest.h>

#include "common/protocol/machines/save_division.h"
#include "coordinator/policy/cut_advice.h"

namespace reprise::coordinator {
namespace {

using namespace std::chrono_literals;

class Advice : public testing::Test {
 protected:
  CutAdvice advice(const CutRequest& request, std::optional<policy::Choice> choice = {}) const {
    return policy::advise(request, plan_, {1, false, {{step_}}}, 1.0 / (3 * 3600), choice);
  }

  msg::Plan plan_{.ranks = 1};
  const msg::StepShape step_{
      .first_launch = 100,
      .positions = {{7, 9000, 8000}, {7, 9000, 6000}, {5, 9000, 8000, 7000, 7, true}},
      .nanoseconds = 3'000'000};
};

TEST_F(Advice, NamesTheCheapestPointWithOrWithoutARecipe) {
  EXPECT_EQ(advice({2, 1, 1, 1s}).aims, (std::vector<msg::Aim>{{{7, 7}, true}}));
  // A checkpoint that stands for hours is likely to be restored, and the recipe then to be run.
  EXPECT_EQ(advice({2, 1, 1, 3h}).aims, (std::vector<msg::Aim>{{{5, 7}, false}}));
  plan_.recipes = msg::RecipeUse::kAlways;
  EXPECT_EQ(advice({2, 1, 1, 3h}).aims, (std::vector<msg::Aim>{{{7, 7}, true}}));
  plan_.agents.rank.every_launches = 2;
  EXPECT_TRUE(advice({2, 1, 1}).aims.empty());
}

TEST_F(Advice, RenewsTheCheckpointsThatOthersFallBackTo) {
  plan_.tier = msg::Tier::kPartner;
  const auto way = [&](const CutRequest& request) {
    return std::pair(advice(request).tier, advice(request).recipe_bytes_per_operation.has_value());
  };
  EXPECT_EQ(way({1, 0, 0}), std::pair(msg::Tier::kJob, false));
  EXPECT_EQ(way({10, 1, 1}), std::pair(msg::Tier::kPartner, true));
  EXPECT_EQ(way({11, 1, 1}), std::pair(msg::Tier::kJob, true));
  EXPECT_TRUE(advice({200, 199, 199}).stores_all);
  EXPECT_EQ(way({100, 95, 1}), std::pair(msg::Tier::kJob, false));
}

TEST_F(Advice, FollowsAPolicysChoiceButForAnAnchor) {
  const CutAdvice chosen = advice({30, 1, 1, 3h}, {{policy::kLocal, true, 1}});
  EXPECT_EQ(chosen.tier, msg::Tier::kLocal);
  EXPECT_EQ(chosen.aims, (std::vector<msg::Aim>{{{5, 7}, false}}));
  EXPECT_EQ(advice({30, 1, 1, 1s}, {{policy::kLocal, true, 1}}).aims, chosen.aims);
  EXPECT_TRUE(advice({30, 1, 1}, {{policy::kJob, false}}).aims.empty());
  EXPECT_EQ(advice({100, 1, 1}, {{policy::kLocal}}).tier, msg::Tier::kJob);
}

TEST(Division, SpreadsWhatRanksShareAndLeavesOutWhatOneRegenerates) {
  std::vector<msg::Offer> offers(2, {.recipe_operations = 1});
  for (uint64_t chunk = 1; chunk <= 6; ++chunk) {
    for (msg::Offer& offer : offers) offer.chunks.push_back({{chunk}, 100});
  }
  offers[0].chunks.push_back({{7}, 200});
  offers[0].chunks.push_back({{8}, 10, true});
  offers[1].chunks.push_back({{8}, 10, true});
  offers[1].recipe_operations = 2;
  std::vector<msg::Save> saves(2);
  divide_save(offers, 10, true, saves);
  EXPECT_EQ(std::pair(saves[0].use_recipe, saves[1].use_recipe), std::pair(true, false));
  EXPECT_EQ(saves[0].elsewhere.size() + saves[1].elsewhere.size(), 6);
  EXPECT_EQ(saves[0].elsewhere.size(), 4);

  std::vector<msg::RankImage> images(2, {.allocations = {{.chunks = {{.hash = {1}}}}}});
  EXPECT_FALSE(join_images(images));
  images[1].allocations[0].chunks[0].pack = 9;
  EXPECT_TRUE(join_images(images));
  EXPECT_EQ(images[0], images[1]);
}

}  // namespace
}  // namespace reprise::coordinator
