// Kernels that nvcc compiled, checked against plain C++.
#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <functional>
#include <numeric>

#include "common/base/files.h"
#include "tests/exec/device.h"
#include "tests/exec/portable.h"

namespace reprise::exec {
namespace {

using Variant = std::pair<std::string, HostInstructions>;

class KernelTest : public testing::TestWithParam<Variant> {
 protected:
  template <typename... Arguments>
  void run(std::string_view kernel, const Launch& launch, const Arguments&... arguments) {
    const Outcome outcome = device_.run(kernel, launch, arguments...);
    ASSERT_TRUE(outcome.ok()) << outcome.detail;
  }

  template <typename T>
  void check_elementary(std::string_view kernel) {
    const auto x = device_.allocate<T>(40 * portable::kFunctions);
    const auto input = [](size_t i) {
      return static_cast<T>(0.01 + 0.0173 * static_cast<double>(i));
    };
    for (size_t i = 0; i < x.size(); ++i) x[i] = input(i);
    run(kernel, {{portable::kFunctions}, {40}}, x);
    for (size_t i = 0; i < x.size(); ++i) {
      const T expected = portable::elementary(i % portable::kFunctions, input(i));
      EXPECT_NEAR(x[i], expected, 4 * std::numeric_limits<T>::epsilon() * std::abs(expected)) << i;
    }
  }

  TestDevice device_{*read_file(REPRISE_BUILD_DIR "/tests/exec/" + GetParam().first),
                     GetParam().second};
};

INSTANTIATE_TEST_SUITE_P(Builds, KernelTest,
                         testing::Values(Variant{"exec_kernels.ptx", HostInstructions::kFastest},
                                         Variant{"exec_kernels.ptx", HostInstructions::kBaseline},
                                         Variant{"exec_kernels_debug.ptx",
                                                 HostInstructions::kFastest}));

TEST_P(KernelTest, IntegersOfEveryWidthMatchTheHost) {
  const auto out = device_.allocate<uint64_t>(300);
  run("integers", {{3}, {100}}, out);
  for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(out[i], portable::integers(i)) << i;
}

TEST_P(KernelTest, DivergentLoopsAndCallsMatchTheHost) {
  const auto out = device_.allocate<uint64_t>(140);
  run("control", {{2}, {70}}, out);
  for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(out[i], portable::control(i)) << i;
}

TEST_P(KernelTest, FloatFunctionsAgreeWithTheHost) { check_elementary<float>("floats"); }
TEST_P(KernelTest, DoubleFunctionsAgreeWithTheHost) { check_elementary<double>("doubles"); }

TEST_P(KernelTest, HalvesHoldSmallIntegersExactly) {
  const auto x = device_.allocate<float>(32);
  std::iota(x.begin(), x.end(), 0.0F);
  run("halves", {{1}, {32}}, x);
  for (size_t i = 0; i < x.size(); ++i) EXPECT_EQ(x[i], i * i + i + 24);
}

TEST_P(KernelTest, VectorsPassThroughGlobalSharedAndLocalMemory) {
  const auto all = device_.allocate<portable::Vectors>(80);
  auto fill = [seed = uint64_t{0}](auto& vector) mutable {
    for (auto& x : vector.at) {
      x = static_cast<std::decay_t<decltype(x)>>(static_cast<int32_t>(portable::scramble(++seed)));
    }
  };
  const auto for_each_member = [](auto visit, auto&... v) {
    visit(v.doubles...), visit(v.floats...), visit(v.words...);
    visit(v.shorts...), visit(v.bytes...), visit(v.pair...);
  };
  for (portable::Vectors& value : all) for_each_member(std::ref(fill), value);
  std::vector twins(all.begin(), all.end());
  run("vectors", {{2}, {40}, 40 * sizeof(portable::Vectors)}, all);
  for (unsigned i = 0; i < all.size(); ++i) {
    portable::Vectors middle{};
    portable::fold_thrice(twins[i], middle, i);
    for_each_member([&](auto& a, auto& b) { EXPECT_TRUE(std::ranges::equal(a.at, b.at)) << i; },
                    all[i], twins[i]);
  }
  EXPECT_EQ(device_.run("vectors", {{1}, {1}, 64}, all.address + 4).fault,
            Fault::kMisalignedAddress);
}

TEST_P(KernelTest, MatmulIsFusedWhateverTheCallersRounding) {
  constexpr int kN = 37;
  const auto a = device_.allocate<float>(kN * kN);
  const auto b = device_.allocate<float>(kN * kN);
  const auto c = device_.allocate<float>(kN * kN);
  for (int i = 0; i < kN * kN; ++i) {
    a[i] = std::sin(i);
    b[i] = std::cos(i);
  }
  std::fesetround(FE_UPWARD);
  run("matmul", {{3, 5}, {16, 8}}, a, b, c, kN);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  for (int i = 0; i < kN * kN; ++i) {
    float sum = 0;
    for (int k = 0; k < kN; ++k) sum = std::fma(a[i / kN * kN + k], b[k * kN + i % kN], sum);
    ASSERT_EQ(c[i], sum) << i;
  }
}

TEST_P(KernelTest, StructArgumentsAndModuleVariablesAreRead) {
  const auto out = device_.allocate<std::array<int, 4>>(5);
  run("by_value", {{1}, {5}}, char{3}, portable::Triple{-7, 9.75, {4, 5, 6}}, out);
  const std::array weights = {3, -5, 7, 0};
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(out[i], (std::array{-4, 9, 4 + i % 3, weights[i % 4] + 20}));
}

TEST_P(KernelTest, BarriersOrderSharedMemoryThoughThreadsLeave) {
  const Kernel& kernel = *device_.program().find_kernel("block_sums");
  EXPECT_EQ(kernel.static_shared_bytes, 4);
  EXPECT_EQ(kernel.max_threads, 256);
  const auto in = device_.allocate<int>(200);
  const auto out = device_.allocate<int>(2);
  std::iota(in.begin(), in.end(), 0);
  run("block_sums", {{2}, {128}, 128 * sizeof(int)}, in, out, 200U);
  EXPECT_EQ(out[0], std::accumulate(in.begin(), in.begin() + 128, 1000));
  EXPECT_EQ(out[1], std::accumulate(in.begin() + 128, in.end(), 1000));
  EXPECT_EQ(device_.run("block_sums", {{2}, {128}, 64}, in, out, 200U).fault,
            Fault::kIllegalAddress);
}

TEST_P(KernelTest, WarpWideOperationsGiveEachLaneItsValue) {
  const auto out = device_.allocate<std::array<unsigned, 12>>(64);
  run("together", {{1}, {64}}, out);
  for (unsigned t = 0; t < 64; ++t) {
    const bool is_even = t % 2 == 0;
    const std::array<unsigned, 12> expected = {t % 16 < 13 ? t + 3 : t,
                                               t % 8 >= 2 ? t - 2 : t,
                                               t ^ 5,
                                               t / 4 * 4 + 2,
                                               0x22222222,
                                               t < 32 ? 2U : 1U,
                                               0xffU << (t % 32 / 8 * 8),
                                               t < 32 ? 496U : 1520U,
                                               22,
                                               1,
                                               is_even ? 0x55555555U : 0,
                                               is_even ? 201 + t : 99 + t};
    EXPECT_EQ(out[t], expected) << t;
  }
}

TEST_P(KernelTest, AtomicsLoseNoUpdate) {
  const auto words = device_.allocate<int>(3);
  const auto sum = device_.allocate<float>(1);
  const auto wide_sum = device_.allocate<double>(1);
  run("atomics", {{3}, {50}}, words, sum, wide_sum);
  EXPECT_EQ(std::vector(words.begin(), words.end()), (std::vector{-144, 150 % 7, 300}));
  EXPECT_EQ(sum[0], 75);
  EXPECT_EQ(wide_sum[0], 37.5);
}

TEST_P(KernelTest, SpinningThreadsLetOthersRun) {
  const auto words = device_.allocate<int>(3);
  run("spin", {{1}, {70}}, words);
  EXPECT_EQ(words[2], 70);
}

TEST_P(KernelTest, PrintfFormatsEachThreadsArguments) {
  run("greet", {{1}, {2}});
  EXPECT_EQ(device_.printed(),
            "0| 1.50|ab  |10000000000|z|  7|%\n-1| 1.50|ab  |10000000000|z|  7|%\n");
}

TEST_P(KernelTest, AFailedAssertionNamesItsThread) {
  run("insist", {{2}, {8}}, 16U);
  const Outcome outcome = device_.run("insist", {{2}, {8}}, 11U);
  EXPECT_EQ(outcome.fault, Fault::kAssert);
  EXPECT_TRUE(outcome.detail.ends_with(
      "block: [1,0,0], thread: [3,0,0] Assertion `thread() < limit` failed."))
      << outcome.detail;
}

TEST_P(KernelTest, BadAddressesAreFaults) {
  const auto fault = [&](auto out) { return device_.run("fill", {{2}, {32}}, out).fault; };
  const auto out = device_.allocate<int>(64);
  EXPECT_EQ(fault(out), Fault::kNone);
  EXPECT_EQ(fault(out.address + 4), Fault::kIllegalAddress);
  EXPECT_EQ(fault(out.address + 2), Fault::kMisalignedAddress);
  EXPECT_EQ(fault(DeviceAddress{}), Fault::kIllegalAddress);
  EXPECT_EQ(fault(out.data()), Fault::kIllegalAddress);
  EXPECT_EQ(fault(device_.allocate<int>(64, false)), Fault::kIllegalAddress);
  EXPECT_EQ(device_.run("recurse", {}, out, 1000000U).fault, Fault::kIllegalAddress);
}

// The first warp of a launch finds the memory, and the later ones take the short ways.
TEST_P(KernelTest, NearlyRegularAddressesAreNotTakenForRegularOnes) {
  constexpr int kCells = 64;
  const auto in = device_.allocate<int>(kCells);
  const auto from = device_.allocate<int>(kCells);
  const auto out = device_.allocate<int>(kCells);
  const auto to = device_.allocate<int>(kCells);
  std::iota(in.begin(), in.end(), 100);
  const auto launch = [&] { return device_.run("move", {{2}, {32}}, in, from, out, to).fault; };
  for (const int stride : {0, 1}) {
    for (int odd = 32; odd <= kCells; ++odd) {
      std::vector<int> twin(kCells);
      for (int i = 0; i < kCells; ++i) {
        from[i] = i == odd ? 1 : (3 - i / 16) * 16 + i % 16 * stride;
        to[i] = i == odd ? 0 : i;
        twin[to[i]] = in[from[i]];
        out[i] = 0;
      }
      ASSERT_EQ(launch(), Fault::kNone);
      ASSERT_EQ(std::vector(out.begin(), out.end()), twin) << stride << " " << odd;
    }
  }
  for (const std::span<int> indices : {from.subspan(32, 16), from.last(16), to.last(16)}) {
    for (const int first : {-1, kCells - 15}) {
      std::iota(indices.begin(), indices.end(), first);
      EXPECT_EQ(launch(), Fault::kIllegalAddress) << first;
    }
    std::iota(indices.begin(), indices.end(), kCells - 16);
    EXPECT_EQ(launch(), Fault::kNone);
  }
}

TEST_P(KernelTest, AnUnsupportedCallIsNamedAtLaunch) {
  const Outcome outcome = device_.run("allocate", {}, device_.allocate<void*>(1));
  EXPECT_EQ(outcome.fault, Fault::kUnsupported);
  EXPECT_NE(outcome.detail.find("malloc"), std::string::npos) << outcome.detail;
}

TEST_P(KernelTest, ACancelledLaunchWritesNothing) {
  const std::atomic<bool> cancel = true;
  const auto out = device_.allocate<int>(1);
  EXPECT_EQ(device_.run("fill", {.cancel = &cancel}, out).fault, Fault::kCancelled);
  EXPECT_EQ(out[0], 0);
}

}  // namespace
}  // namespace reprise::exec
