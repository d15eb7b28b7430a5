#include "analysis/footprint/region.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace reprise {
namespace {

constexpr uint64_t kSize = 48;
using Memory =
    std::array<uint32_t, kSize>;  // A word stands for a byte, so garbage is seldom right.

DeviceRange range(uint64_t begin, uint64_t end) {
  return {DeviceAddress{begin}, DeviceAddress{end}};
}

struct Operation {
  enum class Writes { kAll, kEveryOther, kChosenByData };
  DeviceRange from;
  DeviceRange to;
  Writes writes;

  [[nodiscard]] Footprint footprint() const {
    Footprint footprint = Footprint::copy(to, from);
    if (writes != Writes::kAll) footprint.must_write.clear();
    if (writes == Writes::kChosenByData) footprint.may_write_unsteadily = footprint.may_write;
    return footprint;
  }

  // With a generator, it leaves out some of its writes.
  void run(Memory& memory, std::mt19937* cut_short = nullptr) const {
    uint32_t hash =
        std::accumulate(memory.begin() + raw(from.begin), memory.begin() + raw(from.end), 1U,
                        [](uint32_t sum, uint32_t it) { return sum * 31 + it; });
    for (uint64_t at = raw(to.begin); at < raw(to.end); ++at) {
      hash = hash * 2654435761U + at;
      if (writes == Writes::kEveryOther && at % 2 == 0) continue;
      if (writes == Writes::kChosenByData && hash >> 31 == 0) continue;
      if (cut_short == nullptr || (*cut_short)() % 3 != 0) memory[at] = hash;
    }
  }
};

Operation random_operation(std::mt19937& random) {
  const auto somewhere = [&] {
    const uint64_t begin = random() % kSize;
    return range(begin, std::min(kSize, begin + random() % 14));
  };
  return {somewhere(), somewhere(), static_cast<Operation::Writes>(random() % 3)};
}

TEST(Region, ReplayAfterAnyPartialExecutionIsUndisturbed) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const uint64_t budget = random() % 40;
    Region region(budget, random() % 16);
    Memory good;
    std::iota(good.begin(), good.end(), seed);
    Memory disturbed = good;
    std::vector<Operation> log;
    std::vector<std::pair<uint64_t, uint32_t>> copies;
    for (int step = 0; step < 12; ++step) {
      const Operation operation = random_operation(random);
      const Region::Plan& plan = region.plan(operation.footprint());
      if (!plan.protectable) operation.run(good);
      if (plan.close_first || !plan.protectable) {
        region.clear();
        disturbed = good;
        log.clear();
        copies.clear();
      }
      if (!plan.protectable) continue;
      for (const DeviceRange& copy : plan.copy_aside) {
        for (uint64_t at = raw(copy.begin); at < raw(copy.end); ++at)
          copies.emplace_back(at, disturbed[at]);
      }
      region.add(operation.footprint(), plan);
      ASSERT_LE(copies.size(), budget);
      log.push_back(operation);
      operation.run(good);
      operation.run(disturbed, &random);

      Memory recovered = disturbed;
      for (auto it = copies.rbegin(); it != copies.rend(); ++it) recovered[it->first] = it->second;
      for (const Operation& logged : log) logged.run(recovered);
      ASSERT_EQ(recovered, good) << "seed " << seed << ", step " << step;
    }
  }
}

const Region::Plan& admit(Region& region, const Footprint& footprint) {
  const Region::Plan& plan = region.plan(footprint);
  if (plan.close_first) region.clear();
  if (plan.protectable) region.add(footprint, plan);
  return plan;
}

TEST(Region, AccumulatingIntoWhatWasFilledNeedsNoCopy) {
  Region region(0, 0);
  admit(region, Footprint::fill(range(0, 100)));
  const Region::Plan& plan = admit(region, Footprint::copy(range(0, 100), range(0, 100)));
  EXPECT_TRUE(plan.protectable && !plan.close_first && plan.copy_aside.empty());
  EXPECT_EQ(plan.skipped_bytes, 100);
}

TEST(Region, CopiesOrClosesWhicheverCostsLess) {
  Region region(1000, 50);
  admit(region, Footprint::copy(range(200, 400), range(0, 200)));
  EXPECT_EQ(admit(region, Footprint::fill(range(0, 50))).copy_bytes, 50);
  EXPECT_FALSE(admit(region, Footprint::copy(range(500, 900), range(500, 900))).close_first);
  EXPECT_TRUE(admit(region, Footprint::fill(range(50, 200))).close_first);
  EXPECT_FALSE(admit(region, Footprint::copy(range(0, 2000), range(0, 2000))).protectable);
  EXPECT_FALSE(admit(region, Footprint{}).protectable);
}

TEST(Region, ClosesBeforeTrustingAnIndexThatItComputed) {
  Region region(1000, 1000);
  Footprint scatter = Footprint::copy(range(100, 200), range(0, 10));
  scatter.trusted_reads = scatter.may_read_first;
  admit(region, Footprint::fill(range(100, 200)));
  EXPECT_FALSE(admit(region, scatter).close_first);
  admit(region, Footprint::fill(range(0, 10)));
  EXPECT_TRUE(admit(region, scatter).close_first);
}

}  // namespace
}  // namespace reprise
