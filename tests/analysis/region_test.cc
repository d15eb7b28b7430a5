#include "analysis/footprint/region.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>

#include "analysis/footprint/graph_footprint.h"
#include "analysis/footprint/stream_order.h"

namespace reprise {
namespace {

constexpr uint64_t kSize = 48;
using Memory =
    std::array<uint32_t, kSize>;  // A word stands for a byte, so garbage is seldom right.

DeviceRange range(uint64_t begin, uint64_t end) {
  return {DeviceAddress{begin}, DeviceAddress{end}};
}

struct Operation {
  enum class Writes { kAll, kEveryOther, kChosenByData, kBetweenItsReads };
  DeviceRange from;
  DeviceRange to;
  Writes writes;

  [[nodiscard]] Footprint footprint() const {
    Footprint footprint = Footprint::copy(to, from);
    if (writes != Writes::kAll) footprint.must_write.clear();
    if (writes == Writes::kChosenByData) footprint.may_write_unsteadily = footprint.may_write;
    footprint.spares_its_inputs = writes == Writes::kBetweenItsReads;
    return footprint;
  }

  // With a generator, it leaves out some of its writes.
  void run(Memory& memory, std::mt19937* cut_short = nullptr) const {
    const bool interleaves = writes == Writes::kBetweenItsReads;
    uint32_t hash = 1;
    for (uint64_t at = raw(from.begin); at < raw(from.end); ++at) {
      if (!interleaves || at % 2 == 0) hash = hash * 31 + memory[at];
    }
    for (uint64_t at = raw(to.begin); at < raw(to.end); ++at) {
      hash = hash * 2654435761U + at;
      if ((interleaves || writes == Writes::kEveryOther) && at % 2 == 0) continue;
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
  return {somewhere(), somewhere(), static_cast<Operation::Writes>(random() % 4)};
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

TEST(Region, WritingBetweenItsOwnReadsNeedsNoCopy) {
  Region region(0, 0);
  const Operation operation{range(0, 16), range(0, 16), Operation::Writes::kBetweenItsReads};
  EXPECT_TRUE(admit(region, operation.footprint()).protectable);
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

bool overlap(DeviceRange a, DeviceRange b) {
  return std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

bool conflict(const Operation& a, const Operation& b) {
  return overlap(a.to, b.to) || overlap(a.to, b.from) || overlap(a.from, b.to);
}

TEST(StreamOrder, FindsExactlyTheConflictsThatNoEventOrders) {
  constexpr size_t kStreams = 3;
  StreamOrder order;
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    order.clear();
    for (size_t stream = 0; stream < kStreams; ++stream) order.add_stream();
    std::vector<Operation> log;
    std::array<std::set<size_t>, kStreams> before;
    StreamOrder::Point event{};
    std::set<size_t> before_event;
    for (int step = 0; step < 30; ++step) {
      const size_t stream = random() % kStreams;
      if (random() % 2 == 0) {
        order.wait(stream, event);
        before[stream].insert(before_event.begin(), before_event.end());
      }
      const Operation operation = random_operation(random);
      bool races = false;
      for (size_t earlier = 0; earlier < log.size(); ++earlier) {
        races |= !before[stream].contains(earlier) && conflict(log[earlier], operation);
      }
      ASSERT_EQ(order.races(stream, operation.footprint()), races) << "seed " << seed;
      if (races) continue;
      order.add(stream, operation.footprint());
      before[stream].insert(log.size());
      log.push_back(operation);
      if (random() % 2 == 0) {
        event = order.end_of(stream);
        before_event = before[stream];
      }
    }
  }
}

struct Graph {
  std::vector<Operation> nodes;
  std::vector<GraphFootprint::Edge> edges;

  [[nodiscard]] Judgement judge() const {
    GraphFootprint whole(nodes.size(), edges);
    Footprint part;
    return whole.judge(
        [&](uint32_t node) -> const Footprint& { return part = nodes[node].footprint(); });
  }

  // In an order that the edges allow, and that the seed chooses.
  void run(Memory& memory, unsigned seed, std::mt19937* cut_short = nullptr) const {
    std::mt19937 random(seed);
    for (std::set<uint32_t> done; done.size() < nodes.size();) {
      const uint32_t node = random() % nodes.size();
      const auto holds_back = [&](auto edge) {
        return edge.to == node && !done.contains(edge.from);
      };
      if (std::ranges::none_of(edges, holds_back) && done.insert(node).second) {
        nodes[node].run(memory, cut_short);
      }
    }
  }
};

Graph random_graph(std::mt19937& random) {
  Graph graph;
  const uint32_t count = 1 + random() % 5;
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, random);
  for (uint32_t second = 0; second < count; ++second) {
    graph.nodes.push_back(random_operation(random));
    for (uint32_t first = 0; first < second; ++first) {
      if (random() % 2 == 0) graph.edges.push_back({numbers[first], numbers[second]});
    }
  }
  return graph;
}

TEST(GraphFootprint, ReplayAfterAnyPartialExecutionInAnyOrderIsUndisturbed) {
  int idempotent = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const Graph graph = random_graph(random);
    const Judgement judgement = graph.judge();
    Region region(kSize, 0);
    const Region::Plan& plan = region.plan(judgement.footprint);
    ASSERT_TRUE(plan.protectable);
    ASSERT_EQ(plan.copy_aside.empty(), judgement.verdict == Verdict::kIdempotent) << seed;
    idempotent += plan.copy_aside.empty();

    Memory good;
    std::iota(good.begin(), good.end(), seed);
    Memory recovered = good;
    graph.run(recovered, random(), &random);
    for (const DeviceRange& copy : plan.copy_aside) {
      for (uint64_t at = raw(copy.begin); at < raw(copy.end); ++at) recovered[at] = good[at];
    }
    graph.run(recovered, seed);
    graph.run(good, seed);
    ASSERT_EQ(recovered, good) << "seed " << seed;
  }
  EXPECT_GT(idempotent, 100);
}

TEST(GraphFootprint, AFillHidesAReadOnlyIfAnEdgeOrdersThem) {
  const Operation fill{range(0, 0), range(0, 8), Operation::Writes::kAll};
  const Operation accumulate{range(0, 8), range(0, 8), Operation::Writes::kAll};
  EXPECT_EQ((Graph{{accumulate, fill}, {{1, 0}}}.judge().verdict), Verdict::kIdempotent);
  EXPECT_EQ((Graph{{fill, accumulate}, {}}.judge().verdict), Verdict::kNotIdempotent);
}

TEST(GraphFootprint, AScatterByIndicesThatTheGraphWritesIsUnknown) {
  const Footprint fill = Footprint::fill(range(0, 10));
  Footprint scatter = Footprint::copy(range(100, 200), range(0, 10));
  scatter.trusted_reads = scatter.may_read_first;
  const GraphFootprint::Edge edge{0, 1};
  GraphFootprint graph(2, {&edge, 1});
  const auto part = [&](uint32_t node) -> const Footprint& { return node == 0 ? fill : scatter; };
  EXPECT_FALSE(graph.judge(part).footprint.bounded);
}

}  // namespace
}  // namespace reprise
