// Holds the launch evaluator against brute force, on summaries that no compiler had a hand in.
// REPRISE_TEST_ROUNDS multiplies the number of random cases.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <random>

#include "analysis/footprint/lattice.h"
#include "analysis/footprint/scalars.h"
#include "tests/analysis/evaluator_model.h"

namespace {
size_t heap_allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++heap_allocations;
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace reprise::model {
namespace {

using expression::Lattice;
using Access = KernelSummary::Access;

constexpr int64_t kA = 0x7f0000000000;
constexpr int64_t kB = kA + (int64_t{1} << 38);
constexpr int64_t kC = kB + (int64_t{1} << 38);

uint64_t rounds(uint64_t usual) {
  const char* factor = std::getenv("REPRISE_TEST_ROUNDS");
  return usual * (factor == nullptr ? 1 : std::stoul(factor));
}

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <typename T>
  T among(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

struct Pattern {
  Lattice lattice;
  std::set<int64_t> bytes;
};

Pattern random_pattern(Dice& dice, int64_t longest_step) {
  Pattern pattern{Lattice::run(dice.between(-6, 6), dice.between(1, 4))};
  for (int64_t byte = pattern.lattice.begin; byte < pattern.lattice.end; ++byte) {
    pattern.bytes.insert(byte);
  }
  for (int64_t strides = dice.between(0, 3); strides > 0; --strides) {
    const int64_t step = dice.between(-longest_step, longest_step);
    const int64_t count = dice.between(1, 4);
    pattern.lattice.repeat(step, count);
    for (const int64_t byte : std::set(pattern.bytes)) {
      for (int64_t k = 1; k < count; ++k) pattern.bytes.insert(byte + k * step);
    }
  }
  pattern.lattice.simplify();
  return pattern;
}

TEST(Lattice, SmallOnesMeetExactlyWhenTheyShareAByte) {
  Dice dice(1);
  for (uint64_t round = rounds(3000); round > 0; --round) {
    const Pattern left = random_pattern(dice, 40);
    const Pattern right = random_pattern(dice, 40);
    ASSERT_EQ(left.lattice.begin, *left.bytes.begin());
    ASSERT_EQ(left.lattice.end, *left.bytes.rbegin() + 1);
    const int64_t shift = dice.between(-30, 30);
    const bool share = std::ranges::any_of(
        right.bytes, [&](int64_t byte) { return left.bytes.contains(byte + shift); });
    ASSERT_EQ(may_meet(left.lattice, right.lattice, shift), share) << round;
  }
}

TEST(Lattice, CoversHaveNoGap) {
  Dice dice(2);
  uint64_t whole = 0;
  uint64_t found = 0;
  for (uint64_t round = rounds(3000); round > 0; --round) {
    const std::array patterns{random_pattern(dice, 9), random_pattern(dice, 9),
                              random_pattern(dice, 9)};
    const std::array lattices{&patterns[0].lattice, &patterns[1].lattice, &patterns[2].lattice};
    std::set<int64_t> all;
    for (const Pattern& pattern : patterns) all.insert(pattern.bytes.begin(), pattern.bytes.end());
    const bool gapless = std::ssize(all) == *all.rbegin() - *all.begin() + 1;
    const bool covered = covers(lattices, *all.begin(), *all.rbegin() + 1);
    ASSERT_LE(covered, gapless) << round;
    whole += gapless;
    found += covered;
  }
  EXPECT_GT(found, whole * 9 / 10);
}

// Index arithmetic, guards and loops, leaning towards the shapes that compilers write.
class RandomKernel : public Builder {
 public:
  explicit RandomKernel(Dice& dice) : dice_(dice) {
    shared_ = {number(0), number(1), number(2), shape(0), times(shape(0), shape(3))};
    shared_.push_back(make(Op::kArgument, {}, {}, 8 * (kPointers + 3)));
    varying_ = {thread(), thread(dice.among<uint32_t>({0, 3, 6, 6, 7, 7}))};
    if (dice.one_in(4)) varying_ = {add(times(thread(3), shared()), thread(0))};
    if (dice.one_in(8)) varying_.push_back(data());
    NodeId guard = kAlways;
    for (int64_t steps = dice.between(1, 7); steps > 0; --steps) {
      if (dice.one_in(4)) guard = condition(guard);
      varying_.push_back(dice.one_in(5) && loops_ < 2 ? loop(guard) : operation());
      if (steps == 1 || dice.one_in(2)) {
        const uint32_t traits = dice.one_in(2) ? Access::kReads : Access::kWrites;
        const auto pointer = static_cast<uint32_t>(dice.between(0, kPointers - 1));
        const Type index_type = type();
        access(pointer, traits, guard, varying(), index_type, dice.among<uint32_t>({1, 2, 4}));
      }
    }
  }

 private:
  Type type() {
    return dice_.among<Type>({kInt, kInt, kInt, kUnsigned, {64, 1}, {64, 0}, {8, 0}, {16, 1}});
  }
  NodeId small() { return constant(dice_.among<int64_t>({-4, -1, 1, 2, 3, 4, 6, 7, 8, 31})); }
  NodeId shared() { return dice_.one_in(2) ? small() : dice_.among(shared_); }
  NodeId varying() { return dice_.one_in(2) ? varying_.back() : dice_.among(varying_); }
  NodeId any() { return dice_.one_in(3) ? varying() : shared(); }

  NodeId condition(NodeId also) {
    std::array<NodeId, 3> sides{varying(), any()};
    if (dice_.one_in(3)) std::swap(sides[0], sides[1]);
    const Op relation = dice_.one_in(4) ? Op::kEqual : Op::kLess;
    const NodeId test = make(relation, type(), sides);
    const NodeId otherwise = dice_.one_in(6) ? kAlways : kNever;
    return dice_.one_in(3) ? decide(test, otherwise, also) : decide(test, also, otherwise);
  }

  NodeId loop(NodeId& guard) {
    ++loops_;
    const auto [start, step, bound] = std::array{any(), shared(), any()};
    const auto op = static_cast<Op>(static_cast<int>(Op::kCountBelow) +
                                    std::max<int64_t>(dice_.between(-3, 4), 0));
    const Type compared = type();
    const int bits = dice_.one_in(4) ? std::min<int>(compared.bits, 32) : compared.bits;
    const bool is_signed = (compared.is_signed != 0) != dice_.one_in(8);
    NodeId last = make(op, compared, {add(start, step), step, bound}, is_signed ? -bits : bits);
    if (dice_.one_in(6)) last = make(Op::kMin, {}, {last, data()});
    if (!dice_.one_in(4)) guard = below(start, bound, guard);
    varying_.push_back(last);
    return add(start, times(counter(last), step));
  }

  NodeId operation() {
    const auto [left, right, factor] = std::array{varying(), any(), shared()};
    switch (dice_.between(0, 11)) {
      case 0:
        return make(Op::kSelect, {}, {condition(kAlways), left, right});
      case 1:
        return make(Op::kExtend, type(), {dice_.one_in(3) ? data() : left});
      case 2:  // A division by 3 or by 10.
        return make(
            Op::kShiftRight, {64, dice_.one_in(2)},
            {times(left, constant(dice_.among<int64_t>({0xaaaaaaab, 0x33333334}))), constant(33)});
      case 3:
        return make(dice_.among<Op>({Op::kMin, Op::kMax, Op::kOr, Op::kXor, Op::kShiftLeft}), kInt,
                    {left, right});
      case 4:
        return make(Op::kOr, type(), {times(left, constant(8)), right});
      case 5:
        return make(dice_.one_in(2) ? Op::kAnd : Op::kShiftRight, type(), {left, factor});
      case 8:
        return add(left, varying());
      case 6:
      case 7: {
        const Type both = type();
        varying_.push_back(make(Op::kDivide, both, {left, right}));
        return make(Op::kRemainder, both, {left, right});
      }
      default:
        return add(times(left, dice_.one_in(8) ? varying() : factor), right);
    }
  }

  Dice& dice_;
  std::vector<NodeId> shared_;
  std::vector<NodeId> varying_;
  int loops_ = 0;
};

struct Launch {
  LaunchShape shape;
  std::vector<int64_t> arguments;
};

Launch random_launch(Dice& dice) {
  const auto size = [&](int64_t most) { return static_cast<uint32_t>(dice.between(1, most)); };
  Launch launch{{{size(4), size(2), 1}, {size(8), size(2), 1}}};
  for (const int64_t own : {kA, kB, kC}) {
    launch.arguments.push_back(dice.one_in(2) ? own : kA + dice.between(-40, 40));
  }
  const bool huge = dice.one_in(8);
  const auto scale = [&](int bits) { return int64_t{1} << dice.between(0, bits); };
  if (huge) launch.shape = {{size(scale(30)), size(scale(15)), 1}, {size(scale(10)), size(2), 1}};
  while (launch.arguments.size() < kPointers + 4) {
    const auto edge = dice.among<int64_t>({INT32_MAX, scale(62), -scale(62), scale(31), 0, 250});
    launch.arguments.push_back(dice.one_in(huge ? 2 : 12) ? edge + dice.between(-2, 2)
                                                          : dice.between(0, 24));
  }
  return launch;
}

AllocationMap around_pointers(int64_t before_bytes, int64_t after_bytes) {
  AllocationMap map;
  for (const int64_t base : {kA, kB, kC}) {
    map.add({DeviceAddress(base - before_bytes), DeviceAddress(base + after_bytes)});
  }
  return map;
}

const Judgement& judge(LaunchEvaluator& evaluator, const Launch& launch, const AllocationMap& map) {
  const size_t before = heap_allocations;
  const Judgement& judgement =
      evaluator.judge(launch.shape, std::as_bytes(std::span(launch.arguments)), map);
  EXPECT_EQ(heap_allocations, before);
  return judgement;
}

bool holds(const std::vector<Box>& boxes, uint64_t byte) {
  return std::ranges::any_of(boxes, [&](const Box& box) {
    const uint64_t offset = byte - raw(box.begin);
    return offset < box.hull().size_bytes() &&
           (box.rows == 1 || offset % box.pitch_bytes < box.run_bytes);
  });
}

void assert_sound(const Judgement& judgement, const Touched& touched, const AllocationMap& map) {
  const Footprint& footprint = judgement.footprint;
  for (const uint64_t byte : touched.read) ASSERT_TRUE(holds(footprint.may_read_first, byte));
  for (const uint64_t byte : touched.written) {
    ASSERT_TRUE(holds(footprint.may_write, byte));
    const bool spared = judgement.verdict == Verdict::kIdempotent || footprint.spares_its_inputs;
    ASSERT_FALSE(spared && touched.read.contains(byte));
  }
  for (const Box& box : footprint.may_write) {
    ASSERT_LE(box.hull().end, map.find(box.begin).value().end);
  }
  if (!touched.complete) return;
  for (const Box& box : footprint.must_write) {
    for (uint64_t n = 0; n < box.rows * box.run_bytes; ++n) {
      ASSERT_TRUE(touched.written.contains(raw(box.begin) + n / box.run_bytes * box.pitch_bytes +
                                           n % box.run_bytes));
    }
  }
}

TEST(Evaluator, RandomSummariesAreJudgedSoundlyAndWithoutAllocating) {
  const std::array maps{around_pointers(int64_t{1} << 36, int64_t{1} << 36),
                        around_pointers(64, 256)};
  std::array<uint64_t, 3> verdicts{};
  for (uint64_t seed = 0; seed < rounds(1000); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const KernelSummary summary =
        KernelSummary::parse(RandomKernel(dice).summary.serialize()).take();
    LaunchEvaluator evaluator(summary);
    Launch launch = random_launch(dice);
    for (int turn = 0; turn < 4; ++turn) {
      const Launch other = random_launch(dice);
      if (turn == 2) launch = other;
      std::copy_n(other.arguments.begin(), kPointers, launch.arguments.begin());
      const AllocationMap& map = maps[dice.one_in(3)];
      const Judgement& judgement = judge(evaluator, launch, map);
      ++verdicts[static_cast<size_t>(judgement.verdict)];
      ASSERT_EQ(judgement.footprint.bounded, judgement.verdict != Verdict::kUnknown);
      if (!judgement.footprint.bounded) continue;
      ASSERT_NO_FATAL_FAILURE(
          assert_sound(judgement, interpret(summary, launch.shape, launch.arguments, turn), map));
    }
  }
  for (const uint64_t count : verdicts) EXPECT_GT(count, rounds(30));
  EXPECT_GT(verdicts[0], rounds(1500));
}

TEST(Evaluator, TheTestSeesAllocations) {
  const size_t before = heap_allocations;
  const LaunchEvaluator evaluator(Builder().summary);
  EXPECT_GT(heap_allocations, before);
}

// out[y * out_pitch + x * step] = in[y * in_pitch + x * step], for x < width.
KernelSummary strided_copy() {
  Builder b;
  const NodeId guard = b.below(b.thread(), b.number(0));
  const NodeId along = b.times(b.thread(), b.number(1));
  const NodeId y = b.thread(expression::kThreadInGrid + 1);
  b.access(0, Access::kWrites, guard, b.add(b.times(y, b.number(2)), along));
  b.access(1, Access::kReads, guard, b.add(b.times(y, b.number(3)), along));
  return b.summary;
}

TEST(Evaluator, StridedSetsInOneBufferAreToldApart) {
  LaunchEvaluator evaluator(strided_copy());
  const AllocationMap map = around_pointers(int64_t{1} << 33, int64_t{1} << 33);
  const auto verdict = [&](uint32_t rows, int64_t in_at, int64_t width, int64_t step,
                           int64_t pitch) {
    const Launch launch{{{4000, rows, 1}, {256, 1, 1}},
                        {kA, kA + 4 * in_at, 0, width, step, pitch, pitch}};
    return judge(evaluator, launch, map).verdict;
  };
  EXPECT_EQ(verdict(1, 1, 1'000'000, 2, 0), Verdict::kIdempotent);
  EXPECT_EQ(verdict(1, 2, 1'000'000, 2, 0), Verdict::kNotIdempotent);
  EXPECT_EQ(verdict(1, -1000, 1'000'000, -3, 0), Verdict::kIdempotent);
  EXPECT_EQ(verdict(1, -999, 1'000'000, -3, 0), Verdict::kNotIdempotent);
  EXPECT_EQ(verdict(5000, 700, 700, 1, 1400), Verdict::kIdempotent);
  EXPECT_EQ(verdict(5000, 699, 700, 1, 1400), Verdict::kNotIdempotent);
  EXPECT_EQ(verdict(5000, 701, 700, 1, 1400), Verdict::kNotIdempotent);
  EXPECT_EQ(verdict(5000, 1401, 700, 2, -1400), Verdict::kIdempotent);
}

TEST(Evaluator, TheSquaresOfACheckerboardAreToldApart) {
  Builder b;
  const NodeId y = b.thread(expression::kThreadInGrid + 1);
  const NodeId colour = b.make(Op::kAnd, kUnsigned, {b.add(b.thread(), y), b.constant(1)});
  const NodeId is_red = b.decide(b.make(Op::kEqual, kInt, {colour, b.constant(1)}),
                                 Builder::kAlways, Builder::kNever);
  const NodeId guard = b.below(b.thread(), b.number(0), is_red);
  const NodeId here = b.add(b.times(y, b.number(1)), b.thread());
  b.access(0, Access::kWrites, guard, here);
  b.access(0, Access::kReads, guard, b.add(here, b.number(2)));
  LaunchEvaluator evaluator(b.summary);
  const auto verdict = [&](int64_t pitch, int64_t neighbour) {
    const Launch launch{{{63, 50, 1}, {16, 16, 1}}, {kA, 0, 0, 999, pitch, neighbour}};
    return judge(evaluator, launch, around_pointers(1 << 30, 1 << 30)).verdict;
  };
  for (const int64_t pitch : {1001, 1024}) {
    for (const int64_t side : {-pitch, int64_t{-1}, int64_t{1}, pitch})
      EXPECT_EQ(verdict(pitch, side), Verdict::kIdempotent);
    EXPECT_EQ(verdict(pitch, pitch + 1), Verdict::kNotIdempotent);
  }
}

TEST(Evaluator, AGuardBoundsWhatItTests) {
  Builder b;
  // A window that slides over the edges, and an index that is not affine, and wraps.
  const NodeId near = b.add(b.thread(), b.add(b.counter(b.constant(500)), b.constant(-250)));
  const NodeId wild = b.times(b.thread(), b.thread());
  for (const NodeId index : {near, wild}) {
    const NodeId inside = b.below(b.constant(-1), index, b.below(index, b.number(0)));
    b.access(index == near ? 0 : 1, Access::kReads, inside, b.add(index, b.constant(1)));
  }
  LaunchEvaluator evaluator(b.summary);
  const Launch launch{{{400, 1, 1}, {256, 1, 1}}, {kA, kB, 0, 100'000}};
  const std::vector<Box> both{{DeviceAddress{kA + 4}, 400'000}, {DeviceAddress{kB + 4}, 400'000}};
  EXPECT_TRUE(
      judge(evaluator, launch, around_pointers(1 << 30, 1 << 30)).footprint.may_read_first == both);
}

TEST(Evaluator, AnIndexThatWrapsIsFollowedToBothEnds) {
  Builder b;
  b.access(0, Access::kWrites, Builder::kAlways, b.add(b.thread(), b.number(0)));
  b.access(1, Access::kReads, Builder::kAlways, b.thread());
  LaunchEvaluator evaluator(b.summary);
  const AllocationMap map = around_pointers(int64_t{1} << 34, int64_t{1} << 34);
  constexpr int64_t kLowest = kA + int64_t{INT32_MIN} * 4;
  const auto at = [&](int64_t in) {
    return judge(evaluator, {{.block = {8, 1, 1}}, {kA, in, 0, INT32_MAX - 2}}, map);
  };
  EXPECT_EQ(at(kA).verdict, Verdict::kIdempotent);
  EXPECT_EQ(at(kLowest + 16).verdict, Verdict::kNotIdempotent);
  EXPECT_EQ(at(kLowest + 20).verdict, Verdict::kIdempotent);
}

TEST(Evaluator, ReasonsNameArgumentsAndInstructions) {
  KernelSummary summary = strided_copy();
  summary.sources = {"", "copy.cu:7"};
  summary.accesses[0].source = 1;
  LaunchEvaluator evaluator(summary);
  const auto reason = [&](int64_t in) {
    return judge(evaluator, {{}, {kA, in, 0, 1, 1, 0, 0}}, around_pointers(0, 4)).reason();
  };
  EXPECT_EQ(reason(kA),
            "writes through argument 0 (PTX line 1, copy.cu:7) may overwrite what it reads through "
            "argument 1 (PTX line 2)");
  EXPECT_EQ(
      reason(kB + 1),
      "reads through argument 1 (PTX line 2) are not known to stay inside one device allocation");
}

TEST(Evaluator, AModuleVariableIsAnAllocationOnceItIsBound) {
  KernelSummary summary = strided_copy();
  summary.pointers[0].symbol = "table";
  LaunchEvaluator evaluator(summary);
  EXPECT_EQ(evaluator.symbols(), std::vector<std::string>{"table"});
  const AllocationMap map = around_pointers(0, 64);
  const auto copy = [&](int64_t in, int64_t count) {
    return judge(evaluator, {{.block = {16, 1, 1}}, {0, in, 0, count, 1, 0, 0}}, map);
  };
  EXPECT_EQ(copy(kB, 8).verdict, Verdict::kUnknown);
  const DeviceRange table{DeviceAddress{0x5000}, DeviceAddress{0x5020}};
  evaluator.bind("table", table);
  EXPECT_EQ(copy(kB, 8).verdict, Verdict::kIdempotent);
  EXPECT_TRUE(copy(kB, 8).footprint.must_write == std::vector{Box::of(table)});
  EXPECT_EQ(copy(kB, 9).verdict, Verdict::kUnknown);
  EXPECT_EQ(copy(0x5000, 8).verdict, Verdict::kNotIdempotent);
}

TEST(Evaluator, OnlyReadsMayStrayIntoTheSurroundings) {
  LaunchEvaluator evaluator(strided_copy());
  AllocationMap map;
  for (const int64_t base : {kA, kB}) {
    const DeviceAddress begin(static_cast<DeviceAddress>(base));
    map.add({begin, begin + 32}, {begin, begin + 64});
  }
  const auto copy = [&](int64_t out, int64_t in) {
    return judge(evaluator, {{.block = {8, 1, 1}}, {out, in, 0, 8, 1, 0, 0}}, map).footprint;
  };
  EXPECT_TRUE(copy(kA, kB).deterministic);
  EXPECT_TRUE(copy(kA, kB + 4).bounded);
  EXPECT_FALSE(copy(kA, kB + 4).deterministic);
  EXPECT_FALSE(copy(kA + 4, kB).bounded);
}

TEST(Scalars, FloatsCompareAsOnTheDevice) {
  const std::vector<float> values{0.0F, -0.0F, 1.0F, -2.5F, 1e30F, -INFINITY, INFINITY, NAN};
  const auto compare = [](Op op, float left, float right) {
    return expression::compare_floats({op, {32}}, std::bit_cast<int32_t>(left),
                                      std::bit_cast<uint32_t>(right));
  };
  for (const float left : values) {
    for (const float right : values) {
      EXPECT_EQ(compare(Op::kFloatLess, left, right).bits, left < right);
      EXPECT_EQ(compare(Op::kFloatEqual, left, right).bits, left == right);
    }
  }
  EXPECT_TRUE(compare(Op::kFloatEqual, 1e-42F, 0.0F).undefined);
}

}  // namespace
}  // namespace reprise::model
