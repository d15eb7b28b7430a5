// A checkpoint holds the interceptor that its job began with, and later agents send it summaries.
// So these bytes, numbers and meanings are for ever. If a test here fails, mend the code: never
// the test, nor summary_format_5.bin. Something new needs a number and a file of its own.
#include <gmock/gmock.h>

#include <bit>

#include "analysis/footprint/operation_counter.h"
#include "common/base/files.h"
#include "tests/analysis/evaluator_model.h"

namespace reprise::model {
namespace {

using Access = KernelSummary::Access;
using Atomics = KernelSummary::Atomics;
using testing::ElementsAre;

// Places are counted from here, where the first pointer points.
constexpr int64_t kOrigin = 0x7f0000000000;
constexpr int64_t kSecond = 4096;
constexpr int64_t kVariable = 8192;

constexpr LaunchShape kLaunch{.grid = {5, 6, 7}, .block = {2, 3, 4}};
constexpr int64_t kA = -13;
constexpr int64_t kB = 5;

// The first number chooses the case. The others are a and b.
std::array<int64_t, 6> arguments_of(size_t which) {
  return {kOrigin, kOrigin + kSecond, 0, static_cast<int64_t>(which), kA, kB};
}

Bytes frozen_bytes() {
  const std::string file =
      read_file(REPRISE_SOURCE_DIR "/tests/analysis/summary_format_5.bin").take();
  return {bytes_of(file).begin(), bytes_of(file).end()};
}

// What the file holds: a kernel with a case for each operation and trait.
class FrozenKernel : public Builder {
 public:
  struct Case {
    std::string name;
    std::string judgement;
  };

  FrozenKernel() {
    add_leaves();
    add_arithmetic();
    add_conditions();
    add_counts();
    add_traits();
    summary.pointers[2] = {0, "the variable table", "table"};
    summary.sources.emplace_back("frozen.cu:7");
    for (Access& access : summary.accesses) access.source = 1;
    summary.listing = Listing::kSass;
    summary.atomics = Atomics::kSystemWide;
    summary.tensor_maps = {{.argument_offset = 64, .bounds_offset = 192}};
    Builder work;
    const NodeId loop = work.counter(work.number(2));
    summary.arithmetic = {true, work.summary.nodes, {{kAlways, 3, {loop}}}};
  }

  std::vector<Case> cases;

 private:
  // Gives the guard of its accesses.
  NodeId add_case(std::string name, std::string judgement) {
    const NodeId number_of_case = constant(std::ssize(cases));
    cases.push_back({std::move(name), std::move(judgement)});
    return decide(make(Op::kEqual, kInt, {number(0), number_of_case}), kAlways, kNever);
  }

  void touch(uint32_t pointer, uint32_t traits, NodeId guard, NodeId offset) {
    access(pointer, traits, guard, offset, {}, 1);
  }

  // The node takes every value from `first` to `last`.
  void spans(std::string name, NodeId node, int64_t first, int64_t last) {
    const std::string bytes = std::to_string(first) + ".." + std::to_string(last);
    touch(0, Access::kWrites,
          add_case(std::move(name), "idempotent may " + bytes + " must " + bytes), node);
  }
  void is(std::string name, NodeId node, int64_t value) {
    spans(std::move(name), node, value, value);
  }

  void add_leaves() {
    is("constant", constant(-7), -7);
    is("argument", a_, kA);
    is("narrow argument", make(Op::kArgument, {8}, {}, 33), -1);
    for (uint32_t which = 0; which < 6; ++which) is("shape", shape(which), 2 + which);
    uint32_t which = 0;
    for (const int64_t count : {2, 3, 4, 5, 6, 7, 10, 18, 28})
      spans("thread", thread(which++), 0, count - 1);
    spans("counter", counter(b_), 0, kB);
    const NodeId nibble = make(Op::kExtend, {4}, {data()});
    touch(0, Access::kWrites, add_case("opaque", "idempotent may 0..15"), nibble);
  }

  void add_arithmetic() {
    const auto of_both = [&](Op op, Type type) { return make(op, type, {a_, b_}); };
    const NodeId two = constant(2);
    is("extend", make(Op::kExtend, {8}, {a_}), 243);
    is("signed extend", make(Op::kExtend, {3, 1}, {b_}), -3);
    is("add", add(a_, b_), -8);
    is("multiply", times(a_, b_), -65);
    is("divide", of_both(Op::kDivide, {8}), 48);
    is("signed divide", of_both(Op::kDivide, kInt), -2);
    is("remainder", of_both(Op::kRemainder, {8}), 3);
    is("signed remainder", of_both(Op::kRemainder, kInt), -3);
    is("min", of_both(Op::kMin, {8}), 5);
    is("signed min", of_both(Op::kMin, kInt), -13);
    is("max", of_both(Op::kMax, {8}), 243);
    is("signed max", of_both(Op::kMax, kInt), 5);
    is("and", of_both(Op::kAnd, {8}), 1);
    is("or", of_both(Op::kOr, {8}), 247);
    is("xor", of_both(Op::kXor, {8}), 246);
    is("shift left", make(Op::kShiftLeft, kUnsigned, {b_, two}), 20);
    is("shift right", make(Op::kShiftRight, {8}, {a_, two}), 60);
    is("signed shift right", make(Op::kShiftRight, kInt, {a_, two}), -4);
    is("shift past the width", make(Op::kShiftRight, {8}, {a_, constant(66)}), 0);
  }

  void add_conditions() {
    const auto single = [&](float value) { return constant(std::bit_cast<int32_t>(value)); };
    const auto twice = [&](double value) { return constant(std::bit_cast<int64_t>(value)); };
    const auto holds = [&](std::string name, Op op, Type type, NodeId left, NodeId right,
                           int64_t outcome) {
      is(std::move(name), make(op, type, {left, right}), outcome);
    };
    holds("less", Op::kLess, kUnsigned, a_, b_, 0);
    holds("signed less", Op::kLess, kInt, a_, b_, 1);
    holds("equal", Op::kEqual, kInt, a_, b_, 0);
    holds("equal in the low bit", Op::kEqual, {1}, a_, b_, 1);
    const NodeId minus_one = single(-1);
    holds("float less", Op::kFloatLess, {32}, single(-2), minus_one, 1);
    holds("float less than NaN", Op::kFloatLess, {32}, minus_one, a_, 0);
    holds("float equal", Op::kFloatEqual, {64}, kNever, twice(-0.0), 1);
    holds("NaN equal", Op::kFloatEqual, {32}, a_, a_, 0);
    const NodeId less = below(a_, b_);
    is("select", make(Op::kSelect, {}, {less, a_, b_}), kA);
    is("decide", decide(make(Op::kLess, kInt, {b_, a_}), kNever, less), 1);
  }

  void add_counts() {
    const auto count = [&](Op op, int64_t start, int64_t step) {
      return make(op, kInt, {constant(start), constant(step), b_}, -32);
    };
    is("count below", count(Op::kCountBelow, -1, 2), 3);
    is("count at most", count(Op::kCountAtMost, -1, 2), 4);
    is("count above", count(Op::kCountAbove, 15, -2), 5);
    is("count at least", count(Op::kCountAtLeast, 15, -2), 6);
    is("count unequal", count(Op::kCountUnequal, -16, 3), 7);
    is("unsigned count", make(Op::kCountBelow, {8}, {a_, constant(2), constant(250)}, 8), 4);
  }

  void add_traits() {
    constexpr uint32_t kReads = Access::kReads;
    constexpr uint32_t kWrites = Access::kWrites;
    constexpr uint32_t kUnsteady = kWrites | Access::kUnsteady;
    const NodeId anywhere = data();
    const NodeId elsewhere = constant(kSecond);
    const NodeId bit = make(Op::kExtend, {1}, {data()});
    access(1, kReads, add_case("read", "idempotent reads 4116..4119"), b_);
    touch(2, kReads, add_case("variable", "idempotent reads 8197..8197"), b_);
    touch(0, kReads | kWrites, add_case("update", "not_idempotent reads 5..5 may 5..5 must 5..5"),
          b_);
    touch(0, kUnsteady, add_case("unsteady", "idempotent may 0..1 unsteady 0..1"), bit);
    touch(0, kUnsteady | Access::kScheduled,
          add_case("scheduled", "not_idempotent may 0..1 unsteady 0..1"), bit);
    touch(0, kWrites, add_case("unbounded", "unknown"), anywhere);
    const NodeId scatters =
        add_case("scatter", "idempotent reads 4101..4101 may -1024..1023 trusted 4101..4101");
    touch(1, kReads | Access::kTrusted, scatters, b_);
    touch(0, kWrites | Access::kIndexed, scatters, anywhere);
    touch(0, Access::kAnchor, add_case("anchor at home", "idempotent"), b_);
    touch(0, Access::kAnchor, add_case("anchor elsewhere", "unknown"), elsewhere);
    touch(0, kReads | Access::kStray, add_case("stray", "unknown"), anywhere);
  }

  NodeId a_ = number(1);
  NodeId b_ = number(2);
};

// As "idempotent reads 4..7 may 0..3 must 0..3", with the last bytes included.
std::string text_of(const Judgement& judgement) {
  std::string text(name_of(judgement.verdict));
  const Footprint& footprint = judgement.footprint;
  if (!footprint.bounded) return text;
  const auto add = [&](const char* name, const std::vector<Box>& boxes) {
    for (const Box& box : boxes) {
      const auto first = static_cast<int64_t>(raw(box.begin) - kOrigin);
      const auto last = static_cast<int64_t>(raw(box.hull().end) - 1 - kOrigin);
      text += name + std::to_string(first) + ".." + std::to_string(last);
    }
  };
  add(" reads ", footprint.may_read_first);
  add(" may ", footprint.may_write);
  add(" must ", footprint.must_write);
  add(" unsteady ", footprint.may_write_unsteadily);
  add(" trusted ", footprint.trusted_reads);
  return text;
}

DeviceRange range(int64_t begin, int64_t end) {
  return {DeviceAddress(kOrigin + begin), DeviceAddress(kOrigin + end)};
}

template <typename... Values>
std::vector<unsigned> numbers(Values... values) {
  return {static_cast<unsigned>(values)...};
}

TEST(SummaryFormat, IsWrittenAsItAlwaysWas) {
  EXPECT_TRUE(FrozenKernel().summary.serialize() == frozen_bytes());
}

TEST(SummaryFormat, MeansWhatItAlwaysDid) {
  AllocationMap allocations;
  allocations.add(range(-1024, 1024));
  allocations.add(range(kSecond, kSecond + 256));
  LaunchEvaluator evaluator(KernelSummary::parse(frozen_bytes()).take());
  evaluator.bind("table", range(kVariable, kVariable + 64));
  const std::vector<FrozenKernel::Case> cases = FrozenKernel().cases;
  for (size_t which = 0; which < cases.size(); ++which) {
    const std::array arguments = arguments_of(which);
    EXPECT_EQ(text_of(evaluator.judge(kLaunch, std::as_bytes(std::span(arguments)), allocations)),
              cases[which].judgement)
        << cases[which].name;
  }
}

TEST(SummaryFormat, SaysWhatItAlwaysDidBesideAccesses) {
  const KernelSummary summary = KernelSummary::parse(frozen_bytes()).take();
  EXPECT_TRUE(summary.deterministic);
  EXPECT_EQ(summary.atomics, Atomics::kSystemWide);
  EXPECT_EQ(summary.listing, Listing::kSass);
  EXPECT_EQ(summary.tensor_maps.at(0).argument_offset, 64);
  EXPECT_EQ(summary.tensor_maps.at(0).bounds_offset, 192);
  EXPECT_EQ(summary.accesses.at(1).line, 2);
  EXPECT_EQ(summary.sources.at(summary.accesses.at(1).source), "frozen.cu:7");
  const std::array arguments = arguments_of(0);
  constexpr int kThreads = 10 * 18 * 28;
  EXPECT_EQ(
      OperationCounter(summary.arithmetic).count(kLaunch, std::as_bytes(std::span(arguments))),
      kThreads * (kB + 1) * 3);
}

TEST(SummaryFormat, KeepsItsNumbers) {
  using enum Op;
  using namespace expression;
  const std::vector operations =
      numbers(kConstant, kArgument, kShape, kThread, kOpaque, kCounter, kExtend, kAdd, kMultiply,
              kDivide, kRemainder, kMin, kMax, kAnd, kOr, kXor, kShiftLeft, kShiftRight, kLess,
              kEqual, kFloatLess, kFloatEqual, kSelect, kDecide, kCountBelow, kCountAtMost,
              kCountAbove, kCountAtLeast, kCountUnequal);
  for (unsigned number = 0; number < operations.size(); ++number)
    EXPECT_EQ(operations[number], number);
  EXPECT_THAT(numbers(Access::kReads, Access::kWrites, Access::kIndexed, Access::kUnsteady,
                      Access::kScheduled, Access::kTrusted, Access::kAnchor, Access::kStray),
              ElementsAre(1, 2, 4, 8, 16, 32, 64, 128));
  EXPECT_THAT(numbers(Atomics::kUnseen, Atomics::kWithinDevice, Atomics::kSystemWide),
              ElementsAre(0, 1, 2));
  EXPECT_THAT(numbers(Listing::kPtx, Listing::kSass), ElementsAre(0, 1));
  EXPECT_THAT(numbers(kThreadInBlock, kBlockInGrid, kThreadInGrid, kFirstCounter),
              ElementsAre(0, 3, 6, 9));
  EXPECT_THAT(numbers(kBlockSize, kGridSize), ElementsAre(0, 3));
  EXPECT_EQ(kMaxDepth, 250);
}

TEST(SummaryFormat, RefusesANumberThatALaterBuildMayUse) {
  const auto is_refused = [](void (*change)(KernelSummary&)) {
    KernelSummary summary = KernelSummary::parse(frozen_bytes()).take();
    change(summary);
    return !KernelSummary::parse(summary.serialize()).ok();
  };
  static constexpr auto first = [](KernelSummary& it, Op op) -> expression::Node& {
    return *std::ranges::find(it.nodes, op, &expression::Node::op);
  };
  EXPECT_FALSE(is_refused([](KernelSummary&) {}));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kCountUnequal).op = Op{29}; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { it.arithmetic.nodes[0].op = Op{29}; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kAdd).value = 1; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kFloatLess).value = 1; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kShape).value = 6; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kThread).value = 9; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kMin).type.bits = 128; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { first(it, Op::kMin).type.is_signed = 2; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { it.accesses[0].traits = 256; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { it.atomics = Atomics{3}; }));
  EXPECT_TRUE(is_refused([](KernelSummary& it) { it.listing = Listing{2}; }));
}

TEST(SummaryFormat, RefusesALayoutThatALaterBuildMayUse) {
  constexpr size_t kVersionAt = 0;
  constexpr size_t kDeterministicAt = 12;
  for (const size_t at : {kVersionAt, kDeterministicAt}) {
    Bytes bytes = frozen_bytes();
    bytes[at] = std::byte(std::to_integer<int>(bytes[at]) + 1);
    EXPECT_FALSE(KernelSummary::parse(bytes).ok()) << at;
  }
  Bytes longer = frozen_bytes();
  longer.emplace_back();
  EXPECT_FALSE(KernelSummary::parse(longer).ok());
}

}  // namespace
}  // namespace reprise::model
