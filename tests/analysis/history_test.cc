// Recipes, against a model in which each byte of memory is a hash of all that went into it.
#include "analysis/footprint/history.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace reprise {
namespace {

using enum History::Use;

constexpr uint64_t kChunk = 3;
using Memory = std::array<uint64_t, 40>;

DeviceRange range(uint64_t begin, uint64_t end) {
  return {DeviceAddress{begin}, DeviceAddress{end}};
}

// The last eight bytes are in none.
const std::array kAllocations{range(0, 8), range(8, 16), range(16, 24), range(24, 32)};

struct Operation {
  std::vector<DeviceRange> reads;
  DeviceRange write;
  bool certain = true;  // Otherwise its inputs choose the bytes.
  bool repeatable = true;

  void run(Memory& memory, uint64_t seed) const {
    for (const DeviceRange& read : reads) {
      for (uint64_t at = raw(read.begin); at < raw(read.end); ++at) seed = mix(seed + memory[at]);
    }
    for (uint64_t at = raw(write.begin); at < raw(write.end); ++at) {
      if (certain || mix(seed - at) % 2 == 0) memory[at] = mix(seed + at);
    }
  }
  static uint64_t mix(uint64_t word) { return (word ^ word >> 29) * 0x9e3779b97f4a7c15 >> 1; }
};

Recipe recipe_of(const std::vector<Operation>& operations) {
  History history;
  history.begin_operation(false);
  history.add({range(0, 40), kMayWrite});
  for (const Operation& operation : operations) {
    history.begin_operation(operation.repeatable);
    for (const DeviceRange& read : operation.reads) history.add({read, kRead});
    history.add({operation.write, kMayWrite});
    if (operation.certain) history.add({operation.write, kMustWrite});
  }
  history.forget_oldest(1);
  return history.recipe(kAllocations, kChunk);
}

TEST(Recipe, IsTheLastStepsWorkOnWeightsThatHaveNotChangedSince) {
  const auto [weights, input, gradient, unused] = kAllocations;
  const std::vector<Operation> step{{{}, input},
                                    {{}, gradient},
                                    {{input, weights, gradient}, gradient},
                                    {{}, gradient, true, false},
                                    {{gradient, weights}, weights}};
  std::vector<Operation> operations = step;
  EXPECT_EQ(recipe_of(operations).operations, std::vector<size_t>{0});
  operations.insert(operations.end(), step.begin(), step.begin() + 3);
  const Recipe recipe = recipe_of(operations);
  EXPECT_EQ(recipe.operations, (std::vector<size_t>{5, 6, 7}));
  EXPECT_EQ(recipe.chunks, (std::vector{range(8, 11), range(11, 14), range(14, 16), range(16, 19),
                                        range(19, 22), range(22, 24)}));
}

TEST(Recipe, AlwaysGivesItsChunksAndLeavesOtherMemoryAlone) {
  std::mt19937_64 random(1);
  const auto any_range = [&] {
    const uint64_t start = random() % 5 * 8;
    const uint64_t begin = random() % 3 == 0 ? random() % 8 : 0;
    return range(start + begin,
                 start + (random() % 3 == 0 ? begin + 1 + random() % (8 - begin) : 8));
  };
  size_t long_recipes = 0;
  for (int round = 0; round < 100'000; ++round) {
    Memory memory;
    for (uint64_t& byte : memory) byte = random();
    std::vector<Operation> operations(1 + random() % 10);
    for (size_t i = 0; i < operations.size(); ++i) {
      operations[i] = {{}, any_range(), random() % 5 != 0, random() % 5 != 0};
      for (uint64_t reads = random() % 3; reads > 0; --reads)
        operations[i].reads.push_back(any_range());
      operations[i].run(memory, operations[i].repeatable ? i : random());
    }
    const Recipe recipe = recipe_of(operations);
    Memory restored = memory;
    for (const DeviceRange& chunk : recipe.chunks)
      std::fill(&restored[raw(chunk.begin)], &restored[raw(chunk.end)], random());
    for (const size_t i : recipe.operations) operations[i].run(restored, i);
    std::vector<DeviceRange> promised = recipe.chunks;
    promised.push_back(range(32, 40));
    for (const DeviceRange& part : promised) {
      for (uint64_t at = raw(part.begin); at < raw(part.end); ++at)
        ASSERT_EQ(restored[at], memory[at]) << "round " << round;
    }
    long_recipes += recipe.operations.size() >= 3;
  }
  EXPECT_GT(long_recipes, 10'000);
}

}  // namespace
}  // namespace reprise
