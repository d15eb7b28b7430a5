#include "analysis/profile/cost_model.h"

#include <gtest/gtest.h>

#include "analysis/profile/step_shape.h"

namespace reprise::profile {
namespace {

using enum msg::EffectKind;
using Bytes = std::vector<uint64_t>;

constexpr uint64_t kChunk = 100;

// Weights that a step writes in part, a gradient that it clears, and memory that it gives back.
msg::StepShape shape() {
  std::vector<msg::Span> launches;
  std::vector<msg::MemoryEffect> effects{
      {0, 1000, 950, kAllocate}, {0, 2000, 300, kAllocate}, {0, 1000, 950, kWrite}};
  for (uint64_t number = 0; number < 30; number += 3) {
    for (uint64_t index = 0; index < 3; ++index)
      launches.push_back({.name = index, .number = number + index});
    effects.insert(effects.end(), {{number + 1, 3000, 400, kAllocate},
                                   {number + 1, 3000, 400, kWrite},
                                   {number + 1, 2000, 250, kFill},
                                   {number + 2, 2000, 300, kWrite},
                                   {number + 2, 3000, 400, kFree},
                                   {number + 3, 1899, 2, kWrite}});
  }
  return shape_of(launches, effects, {}, kChunk);
}

Bytes along(const CostModel& model, uint64_t Cost::* field) {
  Bytes values;
  for (const Cost& cost : model.along_step()) values.push_back(cost.*field);
  return values;
}

JobEvent checkpoint(uint64_t id, uint64_t stored, double stall_seconds) {
  return {.kind = EventKind::kCommitted,
          .checkpoint = id,
          .saved = {.device_allocated = 1250,
                    .device_stored = stored,
                    .host_image = 750,
                    .host_stored = 50},
          .stall_seconds = stall_seconds,
          .costs = {.hash_seconds = 1.25,
                    .wait_seconds = stored * 0.002,
                    .save_seconds = (stored + 50) * 0.01,
                    .written_bytes = 450}};
}

TEST(CostModel, CountsTheChunksThatStepsWrite) {
  const CostModel model(1, false, {{shape()}});
  EXPECT_EQ(along(model, &Cost::allocated_bytes), (Bytes{1250, 1650, 1250}));
  EXPECT_EQ(along(model, &Cost::written_bytes), (Bytes{150 + 300, 150 + 100 + 400, 150 + 300}));
  EXPECT_EQ(along(model, &Cost::device_bytes), along(model, &Cost::allocated_bytes));
  EXPECT_FALSE(model.like_last({}));
}

TEST(CostModel, TakesItsRatesFromCheckpointsButNotFromAnOddOne) {
  const std::vector events{checkpoint(1, 1250, 30), checkpoint(2, 225, 3.25),
                           checkpoint(3, 225, 99), checkpoint(4, 225, 3.25)};
  CostModel model(1, false, {{shape()}}, events);
  const Cost cost = model.at(Bytes{3001}).value();
  EXPECT_EQ(cost.position, 1);
  EXPECT_EQ(cost.device_bytes, 325);
  EXPECT_DOUBLE_EQ(*cost.stall_seconds, 2 + 1.65 + 0.65);
  EXPECT_DOUBLE_EQ(*cost.save_seconds, 3.75);
  EXPECT_DOUBLE_EQ(cost.commit_seconds, 2 + 1.65 + 3.75);

  EXPECT_FALSE(model.has_measured_restore());
  model.note({.kind = EventKind::kStarted, .unix_seconds = 10});
  model.note({.kind = EventKind::kRecovery,
              .unix_seconds = 14,
              .checkpoint = 4,
              .rung = RecoveryRung::kRollback});
  EXPECT_DOUBLE_EQ(*model.at(Bytes{1})->restore_seconds, 4.8);
}

TEST(CostModel, KeepsRatesApartForRecipesAndTiers) {
  msg::StepShape with_recipe = shape();
  with_recipe.positions[0].regenerable_bytes = 350;
  JobEvent cheap = checkpoint(3, 25, 3);
  cheap.tier = msg::Tier::kLocal;
  cheap.costs = {.save_seconds = 0.075, .recipes_allowed = true, .written_bytes = 100};
  const CostModel model(1, false, {{with_recipe}},
                        std::vector{checkpoint(1, 1250, 3), checkpoint(2, 225, 3), cheap});
  const Cost whole = model.at(Bytes{0}).value();
  const Cost local = model.at(Bytes{0}, {true, msg::Tier::kLocal}).value();
  EXPECT_EQ(std::pair(whole.device_bytes, local.device_bytes), std::pair(225UL, 25UL));
  EXPECT_DOUBLE_EQ(*whole.save_seconds, 2.75);
  EXPECT_DOUBLE_EQ(*local.save_seconds, 0.075);
}

TEST(CostModel, AddsRanksAtTheirOwnPositions) {
  EXPECT_EQ(CostModel(2, false, {{shape(), shape()}}).at(Bytes{3, 4})->allocated_bytes,
            1250 + 1650);
  EXPECT_EQ(CostModel(1, true, {{shape()}}).at(Bytes{3})->device_bytes, 0);
}

TEST(CostModel, WithoutAStepGoesByTheLastCheckpoint) {
  const CostModel model(1, false, {}, std::vector{checkpoint(1, 500, 4)});
  EXPECT_FALSE(model.at(Bytes{3}));
  EXPECT_EQ(model.like_last({})->stall_seconds, 5);
}

}  // namespace
}  // namespace reprise::profile
