#include <gtest/gtest.h>

#include "analysis/footprint/operation_counter.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/files.h"

namespace reprise {
namespace {

double operations(const char* kernel, uint32_t blocks, uint32_t threads, int64_t n) {
  static const std::string text =
      read_file(REPRISE_BUILD_DIR "/tests/profile/profile_kernels.ptx").take();
  const Bytes sent = ModuleAnalysis::of(bytes_of(text)).summarize(kernel, 80).serialize();
  const int64_t arguments[] = {0x1000, 0x2000, n};
  return OperationCounter(KernelSummary::parse(sent)->arithmetic)
      .count({{blocks, 1, 1}, {threads, 1, 1}}, std::as_bytes(std::span(arguments)));
}

TEST(Operations, FollowGuardsAndLoops) {
  EXPECT_EQ(operations("guarded", 8, 128, 1024), 2 * 1024);
  EXPECT_NEAR(operations("guarded", 8, 128, 300), 2 * 300, 20);
  EXPECT_EQ(operations("guarded", 8, 128, 0), 0);
  EXPECT_NEAR(operations("strided", 8, 128, 1'000'000), 1e6, 1e4);
  EXPECT_NEAR(operations("triangle", 1, 32, 1000), 32 * 1000 * 1001, 1e6);
}

TEST(Operations, AWarpSharesAProductOfMatrices) {
  EXPECT_EQ(operations("tiles", 3, 32, 16), 3 * 2 * 16 * 16 * 16);
}

TEST(Operations, DataDecidesABranchButNoLoop) {
  EXPECT_EQ(operations("positive", 2, 64, 1), 128);
  EXPECT_EQ(operations("integers", 2, 64, 1), 0);
  EXPECT_LT(operations("converging", 2, 64, 1), 0);
}

}  // namespace
}  // namespace reprise
