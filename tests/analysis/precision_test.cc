// For each thing that the summary understands, a launch that must be found idempotent and a near
// miss that must not. The oracle confirms both, and that the footprints are sound.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "common/base/files.h"
#include "tests/soundness/checker.h"

namespace reprise {
namespace {

using soundness::Findings;
using soundness::KernelLaunch;
using soundness::Memory;
using soundness::Subject;

constexpr uint64_t kOut = 0x7f0000000000;
constexpr uint64_t kIn = kOut + 0x100000;
constexpr uint64_t kIndex = kIn + 0x100000;
constexpr uint64_t kVariables = kIndex + 0x100000;
constexpr size_t kWords = 4096;

enum Build { kOptimised, kDebug };

struct Arguments {
  int n = 37;
  int m = 0;
  float beta = 0;
  LaunchShape shape{{2, 1, 1}, {32, 1, 1}};
};

template <typename Make>
Bytes words(Make make) {
  Bytes bytes(kWords * 4);
  for (size_t word = 0; word < kWords; ++word) {
    const auto value = make(word);
    std::memcpy(&bytes[word * 4], &value, 4);
  }
  return bytes;
}

class Bench {
 public:
  explicit Bench(const std::string& name)
      : subject_(
            Subject::load(read_file(REPRISE_BUILD_DIR "/tests/analysis/" + name).take()).take()) {
    memory_.add_allocation(DeviceAddress{kOut},
                           words([](size_t i) { return static_cast<float>(i); }));
    memory_.add_allocation(DeviceAddress{kIn},
                           words([](size_t i) { return static_cast<float>(i * 5 % 64); }));
    memory_.add_allocation(DeviceAddress{kIndex},
                           words([](size_t i) { return static_cast<int>(i * 7 % 5); }));
    std::vector<DeviceAddress> addresses(subject_.variables().size());
    for (size_t i = 0; i < addresses.size(); ++i)
      addresses[i] = DeviceAddress{kVariables + i * 0x1000};
    std::vector<Bytes> contents = subject_.place_variables(addresses);
    for (size_t i = 0; i < addresses.size(); ++i) {
      contents[i].resize(subject_.variable_ranges()[i].size_bytes());
      memory_.map(addresses[i], std::move(contents[i]));
    }
  }

  static Bench& of(Build build) {
    static Bench optimised("precision_kernels.ptx");
    static Bench debug("precision_kernels_debug.ptx");
    return build == kDebug ? debug : optimised;
  }

  Findings check(const std::string& kernel, const Arguments& arguments) {
    Findings findings =
        check_launch(subject_, launch(kernel, arguments), memory_, {.other_schedules = 3});
    EXPECT_TRUE(findings.undisturbed.outcome.ok()) << findings.undisturbed.outcome.detail;
    for (const auto& violation : findings.violations) ADD_FAILURE() << violation.text;
    return findings;
  }

  Judgement judge(const std::string& kernel, const Arguments& arguments) {
    return subject_.judge(launch(kernel, arguments), memory_);
  }

 private:
  static KernelLaunch launch(const std::string& kernel, const Arguments& arguments) {
    Bytes packed(40);
    const uint64_t pointers[] = {kOut, kIn, kIndex};
    std::memcpy(&packed[0], pointers, sizeof pointers);
    std::memcpy(&packed[24], &arguments.n, 4);
    std::memcpy(&packed[28], &arguments.m, 4);
    std::memcpy(&packed[32], &arguments.beta, 4);
    return {.kernel = kernel, .shape = arguments.shape, .arguments = packed};
  }

  Subject subject_;
  Memory memory_;
};

// Whether the oracle can be counted on to show what is wrong with the near miss.
enum Proof { kShown, kOnlyPossible };

struct Pair {
  std::string kernel;
  Arguments good;
  Arguments miss{.m = 1};
  Proof proof = kShown;
  std::string missing_kernel = kernel;
};

void expect_told_apart(const Pair& pair,
                       std::initializer_list<Build> builds = {kOptimised, kDebug}) {
  for (const Build build : builds) {
    SCOPED_TRACE(
        fmt::format("{}, n = {}{}", pair.kernel, pair.good.n, build == kDebug ? ", -G" : ""));
    const Findings good = Bench::of(build).check(pair.kernel, pair.good);
    EXPECT_TRUE(good.is_idempotent);
    EXPECT_EQ(name_of(good.verdict), "idempotent") << good.reason;
    const Findings miss = Bench::of(build).check(pair.missing_kernel, pair.miss);
    EXPECT_FALSE(miss.is_idempotent && pair.proof == kShown);
    EXPECT_EQ(name_of(miss.verdict), "not_idempotent") << miss.reason;
    EXPECT_NE(miss.reason.find("precision_kernels.cu:"), std::string::npos) << miss.reason;
  }
}

TEST(Precision, GuardsOnFloatingPointArgumentsAreFollowed) {
  expect_told_apart({"blend", {.beta = 0}, {.beta = 0.25F}});
  expect_told_apart({"blend", {.beta = -0.0F}, {.beta = NAN}});
  expect_told_apart({"blend_if_positive", {.beta = 0.5F}, {.beta = 0.75F}});
  expect_told_apart({"blend_unless_tiny", {.beta = -1e-7F}, {.beta = -1}});
  expect_told_apart({"blend_if_positive", {.beta = -3}, {.beta = NAN}});
}

TEST(Precision, GuardsOnThreadsAndIntegersAreFollowed) {
  for (const char* kernel :
       {"last_thread_writes", "first_lane_writes", "by_case", "test_two_signs"})
    expect_told_apart({kernel});
  expect_told_apart({"by_case", {.m = 2}});
}

TEST(Precision, IndexArithmeticIsFollowed) {
  for (const char* kernel : {"interleave", "multiply_24", "divide_wide", "divide_wide_by_argument",
                             "broadcast_warp_number", "wrap_around"})
    expect_told_apart({kernel});
}

TEST(Precision, AChoiceBetweenPointersIsFollowed) {
  expect_told_apart({"select_source"});
  expect_told_apart({"select_by_data", {}, {.m = 37}});
  expect_told_apart({"optional_pointer"});
  expect_told_apart({"swap_pointers"});
  expect_told_apart({"index_an_array_of_pointers"});
}

TEST(Precision, PointersPassThroughCallsAndStructs) {
  expect_told_apart({"index_a_struct", {.n = 20}, {.n = 20, .m = 1}});
  expect_told_apart({"call_with_struct"});
  expect_told_apart({"call_with_reference"});
}

TEST(Precision, AThreadMayReadWhatItHasWritten) {
  for (const int n : {2, 3, 8, 37, 62}) {
    for (const char* kernel : {"accumulate", "normalize_rows", "recur"}) {
      expect_told_apart({kernel, {.n = n}, {.n = n, .m = 1}});
    }
  }
  for (const int n : {5, 64, 131, 700})
    expect_told_apart({"normalize_striding", {.n = n}, {.n = n, .m = 1}});
  expect_told_apart({"read_neighbour"});
}

TEST(Precision, AWriteThatDataMaySkipCoversNoRead) { expect_told_apart({"write_if_data_says"}); }

TEST(Precision, ABarrierOrdersWritesOnlyWithinItsBlock) {
  expect_told_apart({"read_across_barrier"});
  expect_told_apart({"read_across_barrier", {}, {.m = 2}});
  expect_told_apart({"broadcast_through_global"});
  for (const int n : {5, 64, 131}) {
    expect_told_apart({"read_row_across_barrier", {.n = n}, {.n = n, .m = 1}});
  }
}

TEST(Precision, ModuleVariablesAreReadAndWritten) {
  expect_told_apart({"fill_table"});
  expect_told_apart({"look_up_table"});
  EXPECT_NE(Bench::of(kOptimised).judge("fill_table", {.m = 1}).reason().find("table"),
            std::string::npos);
}

TEST(Precision, SharedMemorySteersWritesOnlyWithoutARace) {
  expect_told_apart({"broadcast_index", {}, {.m = 1}, kOnlyPossible});
  expect_told_apart({"stage_indices", {}, {.m = 1}, kOnlyPossible});
  expect_told_apart({"stage_indices", {}, {.shape = {{1, 1, 1}, {16, 2, 1}}}, kOnlyPossible});
  expect_told_apart({"last_writer_wins", {.shape = {{2, 1, 1}, {1, 1, 1}}}, {}, kOnlyPossible});
}

TEST(Precision, LoopsThatAreNotCountedHaveBounds) {
  expect_told_apart({"bisect"}, {kOptimised});
  expect_told_apart({"bisect_inclusive"}, {kOptimised});
  expect_told_apart({"search_by_powers_of_two"}, {kOptimised});
  expect_told_apart({"write_levels"});
  expect_told_apart({"halve"});
  expect_told_apart({"mark_greatest"});
  expect_told_apart({"double_up", {.n = 32}, {.n = 32, .m = 1}});
  const LaunchShape alone{{1, 1, 1}, {1, 1, 1}};
  expect_told_apart({"compact", {.shape = alone}, {.m = 37, .shape = alone}});
}

TEST(Precision, AnIndexIsNotTheSentinelThatItWasTestedFor) {
  expect_told_apart({"first_match_or_last", {}, {}, kShown, "first_match_or_sentinel"});
}

TEST(Precision, AGuessAtALoopsStepsHoldsOnlyIfTheLaunchProvesIt) {
  expect_told_apart({"fetch_ahead"}, {kOptimised});
  Bench& bench = Bench::of(kOptimised);
  EXPECT_EQ(bench.check("turn_at_edge", {}).verdict, Verdict::kIdempotent);
  EXPECT_EQ(bench.check("turn_at_edge", {.m = 9}).verdict, Verdict::kUnknown);
}

TEST(Precision, GathersAndScattersAreBounded) {
  expect_told_apart({"checked_gather", {.n = 3}, {.n = 3, .m = 2}});
  expect_told_apart({"scatter"});
  expect_told_apart({"gather_in_pitched_rows"});
}

TEST(Precision, AsynchronousCopiesReadOnlyWhatTheyAskFor) {
  expect_told_apart({"copy_asynchronously"});
}

TEST(Precision, AssertionsAndTrapsOnlyEndTheLaunch) { expect_told_apart({"checked"}); }

TEST(Precision, AClockMayBeStoredButNotSteer) {
  expect_told_apart({"time_stamp", {}, {}, kOnlyPossible, "place_by_clock"});
  expect_told_apart({"vote_on_data", {}, {}, kOnlyPossible, "vote_on_clock"});
  expect_told_apart({"through_local_array", {}, {}, kOnlyPossible, "clock_through_local_array"});
  EXPECT_FALSE(Bench::of(kOptimised).judge("time_stamp", {}).footprint.deterministic);
}

// The CPU device does not run these, so the footprints are those that the PTX manual gives.
TEST(Precision, MatrixInstructionsTouchTheirTiles) {
  const LaunchShape warp{{1, 1, 1}, {32, 1, 1}};
  Bench& bench = Bench::of(kOptimised);
  const Judgement product = bench.judge("multiply_tiles", {.n = 24, .shape = warp});
  EXPECT_EQ(name_of(product.verdict), "idempotent") << product.reason();
  EXPECT_TRUE(
      (product.footprint.must_write == std::vector<Box>{{DeviceAddress{kOut}, 64, 16, 96}}));
  ASSERT_EQ(product.footprint.may_read_first.size(), 2U);
  for (const Box& box : product.footprint.may_read_first)
    EXPECT_EQ(box.hull().size_bytes(), 15 * 48 + 32U);
  EXPECT_EQ(bench.judge("multiply_tiles", {.n = 24, .beta = 1, .shape = warp}).verdict,
            Verdict::kNotIdempotent);
  EXPECT_EQ(bench.judge("load_matrix", {.shape = warp}).verdict, Verdict::kIdempotent);
  EXPECT_EQ(bench.judge("load_matrix", {.m = 57, .shape = warp}).verdict, Verdict::kNotIdempotent);
}

TEST(Precision, ARefusalNamesTheInstructionAndItsSourceLine) {
  for (const auto& [kernel, named] : {std::pair{"recurse", "recursive"}, {"report", "vprintf"}}) {
    const std::string reason = Bench::of(kOptimised).judge(kernel, {}).reason();
    EXPECT_NE(reason.find(named), std::string::npos) << reason;
    EXPECT_NE(reason.find("precision_kernels.cu:"), std::string::npos) << reason;
  }
}

}  // namespace
}  // namespace reprise
