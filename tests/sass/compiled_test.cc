// The kernels of kernels.cu, as nvcc compiles them for each architecture.
#include <gmock/gmock.h>

#include <bit>

#include "analysis/summary/cubin_analysis.h"
#include "common/base/files.h"
#include "tests/sass/judging.h"

namespace reprise::sass {
namespace {

using testing::HasSubstr;

struct Compiled {
  binary::Cubin::Kernel kernel;
  KernelSummary summary;
};

std::map<std::string, Compiled> analyse(const std::string& arch) {
  const std::string file = read_file(REPRISE_BUILD_DIR "/tests/sass/sm_" + arch + ".cubin").take();
  const ByteView bytes = bytes_of(file);
  CubinAnalysis analysis =
      CubinAnalysis::of({bytes.begin(), bytes.end()}, binary::Disassembler::find().take()).take();
  std::vector<const binary::Cubin::Kernel*> kernels;
  for (const auto& kernel : analysis.cubin().kernels) kernels.push_back(&kernel);
  EXPECT_TRUE(analysis.read_ahead(kernels));
  std::map<std::string, Compiled> all;
  for (const auto* kernel : kernels)
    all[kernel->name] = {*kernel,
                         KernelSummary::parse(analysis.summarize(*kernel)->serialize()).take()};
  return all;
}

class EveryArch : public testing::TestWithParam<std::string> {
 protected:
  static const Compiled& compiled(const std::string& name) {
    static std::map<std::string, std::map<std::string, Compiled>> known;
    if (!known.contains(GetParam())) known[GetParam()] = analyse(GetParam());
    return known[GetParam()].at(name);
  }

  static Judged launch(const std::string& name, uint32_t blocks, uint32_t threads,
                       const std::vector<int64_t>& values) {
    LaunchEvaluator evaluator(compiled(name).summary);
    return judge(evaluator, blocks, threads, pack(compiled(name).kernel, values));
  }
};
class BulkCopies : public EveryArch {};

const auto kNamed = [](const auto& info) { return "sm_" + info.param; };
INSTANTIATE_TEST_SUITE_P(, EveryArch, testing::Values("80", "90a", "100a"), kNamed);
INSTANTIATE_TEST_SUITE_P(, BulkCopies, testing::Values("90a", "100a"), kNamed);

TEST_P(EveryArch, ALoopOverLongIndicesIsFollowedThroughItsCarries) {
  constexpr int64_t kStride = 3'000'001;
  constexpr int64_t kLast = 4 * kStride * 999;
  const Judged it = launch("walk_backwards", 2, 64, {kOut + kLast, kStride, 1000});
  EXPECT_EQ(it.verdict, Verdict::kIdempotent) << it.reason;
  EXPECT_EQ(it.written(), Span(0, kLast + 4));
  EXPECT_EQ(launch("walk_backwards", 2, 64, {kOut + kLast, kStride, 1001}).verdict,
            Verdict::kUnknown);
}

TEST_P(EveryArch, DivisionsGiveRowsAndColumns) {
  const Span expected{0, 4 * (255 * 1000 + 96)};
  EXPECT_EQ(launch("rows", 96, 256, {kOut, 96, 1000}).written(), expected);
  EXPECT_EQ(launch("long_rows", 96, 256, {kOut, 0, 96, 1000}).written(), expected);
}

TEST_P(EveryArch, ADivisionOfMoreThan32BitsIsFollowedThroughItsRoutine) {
  constexpr int64_t kWidth = int64_t{5} << 30;
  const Judged it = launch("long_rows", 1, 32, {kOut, 7 * kWidth + 5, kWidth, 100});
  EXPECT_EQ(it.written(), Span(4 * 705, 4 * 737)) << it.reason;
}

TEST_P(EveryArch, ADivisionByAnArgumentsMultiplierGivesRowsOfALargeMatrix) {
  constexpr int64_t kWidth = 768;
  constexpr int64_t kShift = std::bit_width<uint64_t>(kWidth - 1);
  constexpr int64_t kMultiplier = (int64_t{1} << 32) * ((1 << kShift) - kWidth) / kWidth + 1;
  const Judged it =
      launch("rows_by_multiplier", 3 * 65536, 256, {kOut, kWidth, kMultiplier, kShift, 800});
  EXPECT_EQ(it.written(), Span(0, 4 * (65535 * 800 + kWidth))) << it.reason;
}

TEST_P(EveryArch, LongDivisionsByConstantsAreFoundInTheirPartialProducts) {
  EXPECT_EQ(launch("long_rows_of_ten", 100, 320, {kOut, 20}).written(), Span(8000, 4 * 3'201'010));
  const Judged it = launch("long_hundreds", 100, 320, {kOut, 100'000'000'000});
  EXPECT_EQ(it.written().first, 4'000'000'000) << it.reason;
  EXPECT_THAT(it.written().second - it.written().first, testing::AnyOf(4 * 320, 4 * 321));
}

TEST_P(EveryArch, ALongDividendIsNeverTakenInPart) {
  constexpr int64_t kAddend = int64_t{1} << 33;
  std::vector<int64_t> values(35, kAddend);
  values[0] = kOut;
  const Judged it = launch("long_sum", 1, 1, values);
  EXPECT_TRUE(it.verdict == Verdict::kUnknown || it.written() == Span(4 * 33, 4 * 34))
      << it.written().first;
}

TEST_P(EveryArch, SchedulingSteersWritesThroughMasksAndSpaces) {
  for (const char* name : {"vote_by_clock", "vote_among_active", "space_by_clock"})
    EXPECT_THAT(launch(name, 1, 32, {kOut, kIn}).reason, HasSubstr("may depend on scheduling"))
        << name;
}

TEST_P(EveryArch, AWarpsNumberIsFollowedThroughItsShuffle) {
  EXPECT_EQ(launch("warp_rows", 1, 96, {kOut, 5}).written(), Span(0, 4 * 232));
}

TEST_P(EveryArch, CallsAreFollowed) {
  EXPECT_EQ(launch("call", 1, 32, {kOut, 10}).written(), Span(40, 168));
}

TEST_P(EveryArch, TheRareCasesOfFloatArithmeticLeaveAddressesAlone) {
  const Judged it = launch("rare_floats", 1, 32, {kOut, kIn});
  EXPECT_EQ(it.written(), Span(0, 128)) << it.reason;
  EXPECT_EQ(it.read(), Span(0, 128));
  EXPECT_TRUE(it.footprint.deterministic);
}

TEST_P(EveryArch, ASwitchOnAnArgumentTakesOneCase) {
  const std::vector<int64_t> ends{32, 64, 128, 256, 512, 4, 64, 0};
  for (size_t kind = 0; kind < ends.size(); ++kind) {
    const Judged it = launch("choose", 1, 32, {kOut, kIn, static_cast<int64_t>(kind)});
    EXPECT_EQ(it.written(), Span(0, ends[kind])) << kind;
    EXPECT_EQ(it.verdict, kind == 5 ? Verdict::kNotIdempotent : Verdict::kIdempotent) << kind;
  }
}

TEST_P(EveryArch, ALoadedPointerCostsOnlyTheLaunchesThatTakeIt) {
  EXPECT_EQ(launch("one_or_many", 1, 32, {kOut, 0, 0}).written(), Span(0, 128));
  const Judged many = launch("one_or_many", 1, 32, {kOut, kIn, 1});
  EXPECT_EQ(many.verdict, Verdict::kUnknown);
  EXPECT_THAT(many.reason, HasSubstr("loaded pointer"));
}

TEST_P(EveryArch, ModuleVariablesAreNamedAndAnAssertionEndsTheLaunch) {
  LaunchEvaluator evaluator(compiled("variables").summary);
  ASSERT_THAT(evaluator.symbols(), testing::UnorderedElementsAre("totals", "weights"));
  constexpr uint64_t kTotals = 0x1000;
  constexpr uint64_t kWeights = kTotals + 2 * kAllocationBytes;
  evaluator.bind("totals", {DeviceAddress{kTotals}, DeviceAddress{kTotals + 256}});
  evaluator.bind("weights", {DeviceAddress{kWeights}, DeviceAddress{kWeights + 64}});
  const Judged it = judge(evaluator, 1, 128, pack(compiled("variables").kernel, {50}));
  EXPECT_EQ(it.written(kTotals), Span(0, 200)) << it.reason;
  EXPECT_EQ(it.read(kWeights), Span(0, 64));
}

TEST_P(EveryArch, WhatIsNotModelledIsNamedWithItsSourceLine) {
  EXPECT_THAT(compiled("managed").summary.unknown_reason, HasSubstr("managed variable visits"));
  EXPECT_THAT(compiled("prints").summary.unknown_reason, HasSubstr("calls vprintf"));
  EXPECT_THAT(
      compiled("texture").summary.unknown_reason,
      testing::ContainsRegex("TLD.* at SASS offset 0x.*kernels.cu:[0-9]+. is not modelled"));
}

TEST_P(EveryArch, AStoredClockIsNotDeterministic) {
  const Judged it = launch("clocked", 1, 32, {kOut});
  EXPECT_EQ(it.verdict, Verdict::kIdempotent) << it.reason;
  EXPECT_FALSE(it.footprint.deterministic);
}

TEST_P(EveryArch, AProductOnTensorCoresReadsItsOutputOnlyIfBetaSaysSo) {
  const Judged fresh = launch("tile_product", 1, 32, {kOut, kIn, 7, 0});
  EXPECT_EQ(fresh.verdict, Verdict::kIdempotent) << fresh.reason;
  EXPECT_EQ(fresh.written(), Span(0, 1024));
  EXPECT_EQ(fresh.read(), Span(0, 7 * 512));
  const Judged added = launch("tile_product", 1, 32, {kOut, kIn, 7, std::bit_cast<int32_t>(1.0F)});
  EXPECT_EQ(added.verdict, Verdict::kNotIdempotent);
  EXPECT_EQ(added.read(kOut), Span(0, 1024));
}

TEST_P(BulkCopies, TouchNoMoreThanTheirSize) {
  const Judged it = launch("bulk_copy", 1, 1, {kOut, kIn, 4096});
  EXPECT_EQ(it.written(), Span(0, 4096)) << it.reason;
  EXPECT_EQ(it.read(), Span(0, 4096));
}

TEST_P(BulkCopies, OfTensorsTakeTheirBoundsFromTheMaps) {
  const auto& [kernel, summary] = compiled("tensor_product");
  ASSERT_EQ(summary.tensor_maps.size(), 2U) << summary.unknown_reason;
  const auto between = [&, &kernel = kernel, &summary = summary](int64_t out, int64_t in) {
    Bytes arguments = pack(kernel, {});
    for (const auto& [offset, bounds] : summary.tensor_maps) {
      const std::array words = offset == kernel.parameters[0].offset
                                   ? std::array<int64_t, 2>{out, 8192}
                                   : std::array<int64_t, 2>{in, 4096};
      arguments.resize(std::max(arguments.size(), bounds + sizeof words));
      std::memcpy(&arguments[bounds], words.data(), sizeof words);
    }
    LaunchEvaluator evaluator(summary);
    return judge(evaluator, 4, 128, arguments);
  };
  const Judged apart = between(kOut, kIn);
  // ptxas guards tensor memory with traps, which read shared memory that other warps change.
  EXPECT_EQ(apart.verdict, GetParam() == "90a" ? Verdict::kIdempotent : Verdict::kNotIdempotent)
      << apart.reason;
  EXPECT_EQ(apart.written(), Span(0, 8192));
  EXPECT_EQ(apart.read(), Span(0, 4096));
  EXPECT_THAT(apart.footprint.must_write, testing::IsEmpty());
  EXPECT_EQ(between(kOut, kOut + 8176).verdict, Verdict::kNotIdempotent);
}

}  // namespace
}  // namespace reprise::sass
