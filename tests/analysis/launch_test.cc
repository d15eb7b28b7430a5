// Judges launches of kernels.cu, and holds each footprint against what the CPU device does.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "analysis/binary/elf.h"
#include "analysis/binary/fatbin.h"
#include "analysis/footprint/launch_evaluator.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/files.h"
#include "cpu_device/exec/program.h"

namespace reprise {
namespace {

constexpr int kTarget = 75;
// Buffers lie a slot apart. The first is the output, and the last holds module variables.
constexpr int64_t kSlot = 0x4000;
constexpr int64_t kA = 0x7f0000000000;
constexpr int64_t kB = kA + kSlot;
constexpr int64_t kC = kB + kSlot;
constexpr int64_t kVariables = kC + kSlot;

const std::string& ptx_text() {
  static const std::string text =
      read_file(REPRISE_BUILD_DIR "/tests/analysis/analysis_kernels.ptx").take();
  return text;
}

exec::Program& program() {
  static const auto loaded = [] {
    auto program = exec::Program::load(ptx::parse(ptx_text()).take()).take();
    std::vector<DeviceAddress> addresses(program->variables().size());
    for (size_t i = 0; i < addresses.size(); ++i)
      addresses[i] = DeviceAddress(kVariables + i * 256);
    (void)program->place_variables(addresses);
    return program;
  }();
  return *loaded;
}

KernelSummary summary_of(const std::string& kernel) {
  static ModuleAnalysis analysis = ModuleAnalysis::of(bytes_of(ptx_text()));
  return KernelSummary::parse(analysis.summarize(kernel, kTarget).serialize()).take();
}

LaunchShape line(uint32_t blocks, uint32_t threads) { return {{blocks, 1, 1}, {threads, 1, 1}}; }
LaunchShape plane(uint32_t x, uint32_t y) { return {{x, y, 1}, {4, 4, 1}}; }

struct Launch {
  std::string kernel;
  LaunchShape shape;
  std::vector<int64_t> arguments;  // One for each eight bytes of a struct.
  std::vector<int64_t> floats;     // The size of each buffer's allocation.

  [[nodiscard]] Bytes packed() const {
    const exec::Kernel& entry = *program().find_kernel(kernel);
    Bytes bytes(entry.argument_bytes);
    auto value = arguments.begin();
    for (const exec::Param& param : entry.params) {
      for (uint32_t at = 0; at < param.size_bytes; at += 8) {
        std::memcpy(&bytes[param.offset + at], &*value++, std::min(param.size_bytes, 8U));
      }
    }
    return bytes;
  }

  [[nodiscard]] AllocationMap allocations() const {
    AllocationMap map;
    for (size_t index = 0; index < floats.size(); ++index) {
      const DeviceAddress begin{kA + index * kSlot};
      map.add({begin, begin + floats[index] * 4});
    }
    return map;
  }
};

struct Memory : exec::DeviceMemory {
  [[nodiscard]] std::optional<exec::MappedRange> find(DeviceAddress) const override {
    return exec::MappedRange{DeviceAddress{kA}, words.size() * 4,
                             reinterpret_cast<std::byte*>(words.data())};
  }
  mutable std::vector<uint32_t> words = std::vector<uint32_t>(kSlot);
};

bool holds(const std::vector<Box>& boxes, size_t word) {
  const DeviceAddress address{kA + word * 4};
  return std::any_of(boxes.begin(), boxes.end(), [&](const Box& box) {
    if (address < box.begin || address >= box.hull().end) return false;
    return box.rows == 1 || (raw(address) - raw(box.begin)) % box.pitch_bytes < box.run_bytes;
  });
}

// What may be read holds small numbers, valid as indices. All else holds `poison`.
std::vector<uint32_t> run(const Launch& launch, const Footprint& footprint, uint32_t poison) {
  Memory memory;
  for (size_t word = 0; word < 3 * kSlot / 4; ++word) {
    memory.words[word] = holds(footprint.may_read_first, word) ? word * 7 % 5 : poison;
  }
  const std::vector<uint32_t> before = memory.words;
  const Bytes arguments = launch.packed();
  const auto& [grid, block] = launch.shape;
  const exec::Outcome outcome = program().run(
      *program().find_kernel(launch.kernel),
      {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, 0, arguments}, memory);
  EXPECT_TRUE(outcome.ok()) << outcome.detail;
  std::vector<uint32_t> changes;
  for (size_t word = 0; word < before.size(); ++word) {
    if (memory.words[word] == before[word]) {
      EXPECT_FALSE(before[word] == poison && holds(footprint.must_write, word)) << word;
    } else {
      EXPECT_TRUE(holds(footprint.may_write, word)) << word;
      changes.push_back(memory.words[word]);
    }
  }
  return changes;
}

struct Seen {
  Verdict verdict;
  Footprint footprint;
  std::string reason;
};

Seen expect(Verdict verdict, const Launch& launch) {
  SCOPED_TRACE(launch.kernel + testing::PrintToString(launch.arguments));
  LaunchEvaluator evaluator(summary_of(launch.kernel));
  for (size_t i = 0; i < program().variables().size(); ++i) {
    const exec::ModuleVariable& variable = program().variables()[i];
    const DeviceAddress begin{kVariables + i * 256};
    evaluator.bind(variable.name, {begin, begin + variable.size_bytes});
  }
  const Judgement& judgement = evaluator.judge(launch.shape, launch.packed(), launch.allocations());
  EXPECT_EQ(name_of(judgement.verdict), name_of(verdict)) << judgement.reason();
  EXPECT_EQ(judgement.footprint.bounded, judgement.verdict != Verdict::kUnknown);
  if (judgement.footprint.bounded) {
    EXPECT_EQ(run(launch, judgement.footprint, 0x41234567),
              run(launch, judgement.footprint, 0xc2345678));
  }
  return {judgement.verdict, judgement.footprint, judgement.reason()};
}

// Idempotent, and certain to write the whole of its first buffer.
void expect_fills(const Launch& launch) {
  const std::vector<Box> all{{DeviceAddress{kA}, static_cast<uint64_t>(launch.floats[0]) * 4}};
  EXPECT_TRUE(expect(Verdict::kIdempotent, launch).footprint.must_write == all)
      << launch.kernel << testing::PrintToString(launch.arguments);
}

TEST(Launch, ElementwiseKernelsAreExactAtEverySize) {
  for (const int n : {1, 2, 5, 16, 17, 63, 64, 150, 999}) {
    const LaunchShape enough = line((n + 7) / 8, 8);
    for (const char* kernel : {"scale", "reverse", "stencil_clamped"}) {
      expect_fills({kernel, enough, {kA, kB, n}, {n, n}});
    }
    for (const char* kernel : {"scale_striding", "scale_striding_wide"}) {
      expect_fills({kernel, line(2, 8), {kA, kB, n}, {n, n}});
    }
    expect_fills({"scale_in_struct", enough, {n, kA, n + 3, kB}, {n, n}});
    expect_fills({"scale_vectors", enough, {kA, kB, 4 * n + 1}, {4 * n, 4 * n}});
    expect_fills({"fill_backwards", line(1, 1), {kA, n}, {n}});
    expect_fills({"fill_either", enough, {kA, 0, n, 0}, {n}});
    expect_fills({"sum_blocks", line(3, 8), {kA, kB, n}, {3, n}});
    expect(Verdict::kIdempotent, {"stencil", enough, {kA, kB, n}, {n, n}});
  }
  expect_fills({"transcend", line(2, 8), {kA, kB, 9}, {9, 9}});
}

TEST(Launch, MatrixKernelsAreExactAtEverySize) {
  for (const auto [m, n, k] :
       {std::array{1, 1, 1}, {3, 7, 2}, {8, 4, 8}, {13, 10, 23}, {21, 37, 5}}) {
    const LaunchShape tiles = plane((n + 3) / 4, (m + 3) / 4);
    const LaunchShape flat = line((m * n + 7) / 8, 8);
    const std::vector<int64_t> product{m * n, m * k, k * n};
    const std::vector<int64_t> same{m * n, m * n};
    expect_fills({"matmul", tiles, {kA, kB, kC, m, n, k}, product});
    expect_fills({"matmul_tiled", tiles, {kA, kB, kC, m, n, k}, product});
    expect_fills({"matmul_flat", flat, {kA, kB, kC, m, n, k}, product});
    expect_fills({"transpose", tiles, {kA, kB, m, n}, same});
    expect_fills({"transpose_flat", flat, {kA, kB, m, n}, same});
    expect_fills({"scale_rows", flat, {kA, kB, m, n}, same});
    expect_fills({"softmax", flat, {kA, kB, m, n}, same});
    expect_fills({"sum_matrix", line(1, 2), {kA, kB, m, n}, {2, m * n}});
    expect_fills({"add_bias", flat, {kA, kB, kC, m, n}, {m * n, m * n, std::max(m, n)}});
    expect_fills({"divide_by_constants", flat, {kA, kB, m * n}, {m * n, (m * n + 9) / 10 + 2}});
    expect(Verdict::kIdempotent, {"fill_triangle", flat, {kA, n}, {n * n}});
  }
  expect_fills({"scale_volume", {{2, 2, 2}, {4, 2, 2}}, {kA, kB, 7, 3, 3}, {63, 63}});
}

TEST(Launch, GapsAreNotMustWrite) {
  const Seen pitched =
      expect(Verdict::kIdempotent, {"scale_pitched", plane(2, 2), {kA, kB, 5, 6, 8}, {38, 38}});
  EXPECT_TRUE((pitched.footprint.must_write == std::vector<Box>{{DeviceAddress{kA}, 24, 5, 32}}));
  EXPECT_FALSE(holds(
      expect(Verdict::kIdempotent, {"fill_odd", line(4, 8), {kA, 29}, {29}}).footprint.must_write,
      2));
  const Seen short_grid = expect(Verdict::kIdempotent, {"scale", line(1, 8), {kA, kB, 99}, {8, 8}});
  EXPECT_FALSE(holds(short_grid.footprint.may_write, 8));
}

TEST(Launch, OverwritingAnInputIsNotIdempotent) {
  const std::string reason =
      expect(Verdict::kNotIdempotent, {"scale", line(2, 8), {kA + 36, kA, 10}, {20}}).reason;
  EXPECT_TRUE(reason.starts_with("writes through argument 0 (PTX line ")) << reason;
  EXPECT_NE(reason.find("may overwrite what it reads through argument 1 (PTX line "),
            std::string::npos)
      << reason;
  expect(Verdict::kIdempotent, {"scale", line(2, 8), {kA + 40, kA, 10}, {20}});
  expect(Verdict::kNotIdempotent, {"add_in_place", line(2, 8), {kA, kB, 10}, {10, 10}});
  expect(Verdict::kNotIdempotent, {"matmul", plane(1, 1), {kA, kB, kA, 4, 4, 4}, {16, 16}});
  EXPECT_FALSE(expect(Verdict::kNotIdempotent, {"sum_atomically", line(2, 8), {kA, kB, 9}, {1, 9}})
                   .footprint.deterministic);
}

TEST(Launch, AnEmptyLaunchTouchesNothing) {
  for (const int n : {0, -5}) {
    for (const char* kernel : {"scale", "scale_striding", "add_in_place"}) {
      EXPECT_TRUE(expect(Verdict::kIdempotent, {kernel, line(2, 8), {0, 0, n}, {}})
                      .footprint.may_write.empty());
    }
  }
}

TEST(Launch, WritesThatDataChoosesAreUnsteady) {
  for (const char* kernel : {"copy_positive", "fill_until_negative"}) {
    const Seen seen = expect(Verdict::kIdempotent, {kernel, line(2, 8), {kA, kB, 9}, {9, 9}});
    EXPECT_TRUE(seen.footprint.must_write.empty());
    EXPECT_TRUE(seen.footprint.may_write_unsteadily == seen.footprint.may_write);
  }
  expect(Verdict::kNotIdempotent, {"first_to_arrive", line(1, 8), {kA}, {8}});
}

TEST(Launch, ALoadedIndexStaysInItsAllocation) {
  expect_fills({"gather", line(2, 8), {kA, kB, kC, 9}, {9, 5, 9}});
  expect_fills({"gather_rows", line(4, 8), {kA, kB, kC, 9, 3}, {27, 15, 9}});
  expect_fills({"sum_segments", line(2, 8), {kA, kB, kC, 9}, {9, 5, 10}});
  expect(Verdict::kNotIdempotent, {"gather", line(1, 8), {kA + 400, kA, kC, 8}, {108, 0, 8}});
  const Seen scatter =
      expect(Verdict::kNotIdempotent, {"scatter_add", line(2, 8), {kA, kB, kC, 9}, {5, 9, 9}});
  EXPECT_TRUE((scatter.footprint.trusted_reads == std::vector<Box>{{DeviceAddress{kC}, 36}}));
}

TEST(Launch, LeavingAnAllocationIsUnknown) {
  expect(Verdict::kUnknown, {"scale", line(2, 8), {kA, kB, 10}, {9, 10}});
  expect(Verdict::kUnknown, {"scale", line(2, 8), {kA, 0x1000, 10}, {10}});
  expect(Verdict::kUnknown, {"scale_striding", line(2, 8), {kA, kB, INT32_MAX}, {1LL << 40}});
  expect(Verdict::kUnknown, {"fill_from", line(1, 8), {kA, INT32_MAX - 2, 1}, {1LL << 40}});
  expect(Verdict::kUnknown, {"offset_in_bytes", line(1, 8), {kA, kB}, {99, 99}});
}

TEST(Launch, WhatIsNotUnderstoodIsNamed) {
  for (const auto& [kernel, named] : {std::pair{"chase", "not an argument"},
                                      {"chase_hidden", "not an argument"},
                                      {"print", "vprintf"},
                                      {"discard", "pmevent"},
                                      {"absent", "does not define"}}) {
    const std::string reason = summary_of(kernel).unknown_reason;
    EXPECT_NE(reason.find(named), std::string::npos) << kernel << ": " << reason;
  }
  EXPECT_NE(ModuleAnalysis::of(bytes_of(ptx_text())).summarize("scale", 90).unknown_reason, "");
  EXPECT_NE(ModuleAnalysis::of(bytes_of("junk")).summarize("scale", kTarget).unknown_reason, "");
}

TEST(Launch, RememberedJudgementsFollowArgumentsAndAllocations) {
  LaunchEvaluator evaluator(summary_of("scale"));
  AllocationMap map = Launch{.floats = {200, 200}}.allocations();
  const auto judge = [&](int64_t in, int64_t n) {
    return evaluator.judge(line(25, 8), Launch{"scale", {}, {kA, in, n}}.packed(), map);
  };
  for (uint64_t round = 0; round < 300; ++round) {
    EXPECT_EQ(judge(kB, round % 100 + 1).footprint.may_write.at(0).run_bytes, round % 100 * 4 + 4);
  }
  EXPECT_EQ(judge(kA, 100).verdict, Verdict::kNotIdempotent);
  EXPECT_EQ(judge(kB, 100).verdict, Verdict::kIdempotent);
  map.remove(DeviceAddress{kB});
  EXPECT_EQ(judge(kB, 100).verdict, Verdict::kUnknown);
  EXPECT_EQ(evaluator.judge(line(1, 1), Bytes(4), map).verdict, Verdict::kUnknown);
}

TEST(Launch, LargeLaunchesAreExactToo) {
  constexpr int64_t kRows = 10'007;
  constexpr int64_t kColumns = 9'973;
  constexpr int64_t kCount = kRows * kColumns;
  constexpr int64_t kIn = 2 * kA;
  AllocationMap map;
  for (const int64_t begin : {kA, kIn}) {
    map.add({DeviceAddress(begin), DeviceAddress(begin + kCount * 4)});
  }
  const LaunchShape flat = line(kCount / 256 + 1, 256);
  for (const Launch& launch : std::vector<Launch>{
           {"scale_striding", line(132, 256), {kA, kIn, kCount}},
           {"scale_rows", flat, {kA, kIn, kRows, kColumns}},
           {"transpose_flat", flat, {kA, kIn, kRows, kColumns}},
           {"matmul_flat", flat, {kA, kIn, kIn, kRows, kColumns, 4099}},
           {"matmul_tiled", plane(2502, 2502), {kA, kIn, kIn, kRows, kColumns, 4099}}}) {
    LaunchEvaluator evaluator(summary_of(launch.kernel));
    const Judgement& judgement = evaluator.judge(launch.shape, launch.packed(), map);
    EXPECT_EQ(judgement.verdict, Verdict::kIdempotent) << launch.kernel;
    EXPECT_TRUE(
        (judgement.footprint.must_write == std::vector<Box>{{DeviceAddress{kA}, kCount * 4}}))
        << launch.kernel;
  }
}

TEST(Summary, EveryKernelOfTheExampleIsUnderstood) {
  size_t kernels = 0;
  const std::string example = read_file(REPRISE_BUILD_DIR "/examples/train/train").take();
  for (const ByteView image : binary::module_images(bytes_of(example)).take()) {
    ModuleAnalysis analysis = ModuleAnalysis::of(image);
    for (const binary::PtxEntry& entry : binary::ptx_entries(image).take()) {
      const ptx::Module module = ptx::parse(binary::ptx_text(entry).take()).take();
      for (const ptx::Function& function : module.functions) {
        if (!function.is_kernel) continue;
        EXPECT_EQ(analysis.summarize(function.name, entry.arch).unknown_reason, "")
            << function.name;
        ++kernels;
      }
    }
  }
  EXPECT_GT(kernels, 0);
}

TEST(Summary, TruncatedBytesAreRefused) {
  const Bytes bytes = summary_of("matmul").serialize();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(KernelSummary::parse(ByteView(bytes).first(size)).ok());
  }
}

TEST(Modules, PtxIsNotTakenForAnotherVariantOfItsTarget) {
  const std::string image = read_file(REPRISE_BUILD_DIR "/tests/analysis/variant.fatbin").take();
  EXPECT_EQ(ModuleAnalysis::of(bytes_of(image)).summarize("variant", 90).unknown_reason,
            "its module has two kinds of code for compute_90; build it for only one of them");
}

}  // namespace
}  // namespace reprise
