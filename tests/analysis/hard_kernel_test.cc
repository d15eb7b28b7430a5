// Kernels written to exhaust the analysis, or to mislead it in ways that nvcc's output does not.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <cstring>
#include <functional>

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/summary/module_analysis.h"

namespace reprise {
namespace {

constexpr size_t kStackBytes = 256 << 10;

// The kernel finds its pointer in %out, its thread's word of that in %own, and its number in %tx.
KernelSummary summary_of(const std::string& body, const std::string& declarations = "") {
  const std::string text = ".version 8.0\n.target sm_80\n.address_size 64\n" + declarations + R"(
.visible .entry hard(.param .u64 out) {
.reg .b64 %out, %own, %rd<9>; .reg .b32 %tx, %r<9>; .reg .pred %p<9>;
ld.param.u64 %out, [out]; mov.u32 %tx, %tid.x; mul.wide.u32 %own, %tx, 4; add.s64 %own, %out, %own;
mov.u32 %r1, %tx; mov.u64 %rd1, %out;
)" + body + "ret;\n}\n";
  KernelSummary summary;
  std::function<void()> work = [&] {
    summary = ModuleAnalysis::of(bytes_of(text)).summarize("hard", 80);
  };
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, kStackBytes);
  pthread_t thread{};
  const auto call = [](void* it) -> void* {
    (*static_cast<std::function<void()>*>(it))();
    return nullptr;
  };
  REPRISE_CHECK(pthread_create(&thread, &small_stack, call, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small_stack);
  return summary;
}

// {0} is the number of each copy, and {1} that of the next.
std::string repeated(int count, std::string_view text) {
  std::string all;
  for (int index = 0; index < count; ++index)
    all += fmt::format(fmt::runtime(text), index, index + 1);
  return all;
}

void expect_refused(const KernelSummary& summary, std::string_view why) {
  EXPECT_NE(summary.unknown_reason.find(why), std::string::npos) << summary.unknown_reason;
  EXPECT_NE(summary.unknown_reason.find("PTX line"), std::string::npos) << summary.unknown_reason;
}

std::string_view verdict_of(const std::string& body) {
  constexpr uint64_t kOut = 0x7f0000000000;
  AllocationMap allocations;
  allocations.add({DeviceAddress{kOut}, DeviceAddress{kOut + 4096}});
  LaunchEvaluator evaluator(summary_of(body));
  return name_of(
      evaluator.judge({{1, 1, 1}, {64, 1, 1}}, std::as_bytes(std::span(&kOut, 1)), allocations)
          .verdict);
}

TEST(HardKernel, ControlFlowBeyondTheLimitsIsRefused) {
  const std::string test = "setp.lt.u32 %p1, %tx, {1};";
  expect_refused(summary_of(repeated(5000, test + "@%p1 bra L{0}; L{0}:\n")), "too many branches");
  expect_refused(summary_of(repeated(1000, test + "@%p1 ret;\n")), "nest too deeply");
  std::string nest = "setp.lt.u32 %p1, %tx, 9;" + repeated(1500, "L{0}: add.s32 %r1, %r1, 1;\n");
  for (int loop = 1499; loop >= 0; --loop) nest += fmt::format("@%p1 bra L{};\n", loop);
  expect_refused(summary_of(nest), "nest too deeply");
  expect_refused(summary_of("setp.lt.u32 %p1, %tx, 9; @%p1 bra B; A: add.s32 %r1, %r1, 1; B: "
                            "add.s32 %r1, %r1, 1; @%p1 bra A;"),
                 "two ways in");
}

TEST(HardKernel, ExponentialWorkIsCutShort) {
  // Each function calls the one before it four times.
  const std::string calls =
      ".func f0() { }\n" +
      repeated(15, ".func f{1}() {{ call f{0}; call f{0}; call f{0}; call f{0}; }}\n");
  expect_refused(summary_of("call f15;", calls), "too long");
  // Pairs of tests that lie far apart in the order of a decision diagram.
  const std::string pairs = ".reg .pred %q<40>, %s<40>;" +
                            repeated(40, "setp.eq.u32 %q{0}, %tx, {0};") +
                            repeated(40, "setp.lt.u32 %s{0}, %tx, {1};") + "mov.pred %p1, 0;" +
                            repeated(40, "and.pred %p2, %q{0}, %s{0}; or.pred %p1, %p1, %p2;\n");
  expect_refused(summary_of(pairs + "@%p1 st.u32 [%own], 0;"), "too complex");
  expect_refused(summary_of(repeated(2000, "st.u32 [%own+{0}000], 0;\n")),
                 "too many loads and stores");
}

TEST(HardKernel, AnEndlessChainOfArithmeticLosesOnlyItsBound) {
  const std::string chain =
      repeated(10'000, "mad.lo.u32 %r1, %r1, %r1, %tx; xor.b32 %r1, %r1, {1};\n");
  const std::string store =
      "mul.wide.u32 %rd2, %r1, 4; add.s64 %rd2, %out, %rd2; st.u32 [%rd2], 0;";
  EXPECT_EQ(verdict_of(chain + store), "unknown");
  EXPECT_EQ(verdict_of(chain + "and.b32 %r1, %r1, 63;" + store), "idempotent");
}

TEST(Misleading, OnlyAnOrderedReadOfAllTheBytesIsAReadBack) {
  EXPECT_EQ(verdict_of("st.u32 [%own], 1; ld.u16 %r2, [%own+2];"), "idempotent");
  EXPECT_EQ(verdict_of("st.u16 [%own], 1; ld.u32 %r2, [%own]; st.u32 [%own], %r2;"),
            "not_idempotent");
  EXPECT_EQ(verdict_of("st.global.u32 [%own], 1; ld.global.nc.u32 %r2, [%own];"), "not_idempotent");
}

TEST(Misleading, BarriersPairUpByCount) {
  const std::string exchange =
      "setp.eq.u32 %p2, %tx, 0; @%p2 st.u32 [%out], 1; barrier.sync 0; ld.u32 %r2, [%out];";
  EXPECT_EQ(verdict_of("barrier.sync 0;" + exchange), "idempotent");
  EXPECT_EQ(verdict_of("setp.lt.u32 %p1, %tx, 32; @%p1 barrier.sync 0;" + exchange),
            "not_idempotent");
  EXPECT_EQ(
      verdict_of(
          "setp.eq.u32 %p2, %tx, 0; @%p2 st.u32 [%out], 1; bar.sync 1, 32; ld.u32 %r2, [%out];"),
      "not_idempotent");
}

TEST(Misleading, APointerThatIsPartlyOverwrittenOnTheStackIsNotFollowed) {
  const std::string save = ".local .align 8 .b8 stack[16]; st.local.u64 [stack], %own;";
  const std::string use = "ld.local.u64 %rd2, [stack]; st.u32 [%rd2], 0;";
  EXPECT_EQ(verdict_of(save + "st.local.u32 [stack+8], %tx;" + use), "idempotent");
  EXPECT_EQ(verdict_of(save + "st.local.u32 [stack+4], %tx;" + use), "unknown");
  EXPECT_EQ(verdict_of(save +
                       "mov.u64 %rd3, stack; cvt.u64.u32 %rd4, %tx; add.s64 %rd3, %rd3, %rd4; "
                       "st.local.u8 [%rd3], 0;" +
                       use),
            "unknown");
}

TEST(Misleading, ALaunchMustMeanWhatItSeemsTo) {
  const auto summary = [](const std::string& head) {
    const std::string text =
        ".version 9.0\n.target sm_90\n.address_size 64\n.entry k" + head + "{ret;}";
    return ModuleAnalysis::of(bytes_of(text)).summarize("k", 90);
  };
  EXPECT_EQ(summary("(.param .align 16 .b8 s[64]) .reqntid 64, 1, 1").unknown_reason, "");
  expect_refused(summary("(.param .u32 n, .param .align 32 .b8 s[64])"), "argument 1 is aligned");
  expect_refused(summary("() .blocksareclusters .reqntid 64, 1, 1 .reqnctapercluster 2, 1, 1"),
                 "clusters");
}

TEST(Misleading, AVariableIsNoBaseForAnyDistance) {
  const std::string variables = ".global .u32 table[8]; .const .u32 fixed[8];";
  expect_refused(
      summary_of("mov.u64 %rd2, table; add.s64 %rd2, %rd2, %out; ld.u32 %r2, [%rd2];", variables),
      "unbounded offset");
  expect_refused(summary_of("cvta.const.u64 %rd2, %out; ld.u32 %r2, [%rd2];", variables),
                 "constant");
}

}  // namespace
}  // namespace reprise
