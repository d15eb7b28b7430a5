#include "bench/latency_mix.h"

#include <algorithm>

#include "analysis/binary/elf.h"
#include "analysis/binary/fatbin.h"
#include "analysis/binary/ptx.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/files.h"

namespace reprise::bench {
namespace {

using Calls = std::vector<std::pair<std::string, Call>>;

uint32_t parts(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
LaunchShape line(int64_t threads) { return {{parts(threads, 256), 1, 1}, {256, 1, 1}}; }
LaunchShape plane(int64_t x, int64_t y, uint32_t side = 16) {
  return {{parts(x, side), parts(y, side), 1}, {side, side, 1}};
}
Call::Argument floats(int64_t count) { return {4 * count, true}; }

// The example's names are as they stand in the mangled ones.
Calls calls(Sizes sizes) {
  const auto [m, n, k] = sizes;
  const int64_t all = m * n;
  const Call::Argument mn = floats(all);
  const Call::Argument mk = floats(m * k);
  const Call::Argument kn = floats(k * n);
  const LaunchShape few = line(132 * 256);
  return {
      {"12fill_uniform", {line(all), {mn, all, k, 1}}},
      {"7forward", {plane(n, m), {mk, kn, floats(n), mn, m, k, n, 1}}},
      {"8subtract", {line(all), {mn, mn, mn, all}}},
      {"8backward", {plane(k, m), {mn, kn, mk, mk, m, k, n}}},
      {"19add_weight_gradient", {plane(n, k), {mk, mn, kn, m, k, n}}},
      {"17add_bias_gradient", {line(n), {mn, floats(n), m, n}}},
      {"4adam", {line(all), {mn, mn, mn, mn, all, 1, 1}}},
      {"scale", {line(all), {mn, mn, all}}},
      {"scale_vectors", {line(all / 4), {mn, mn, all}}},
      {"scale_striding", {few, {mn, mn, all}}},
      {"scale_striding_wide", {few, {mn, mn, all}}},
      {"scale_rows", {line(m), {mn, mn, m, n}}},
      {"scale_pitched", {plane(n, m), {floats(m * (n + 8)), floats(m * (n + 8)), m, n, n + 8}}},
      {"scale_volume",
       {{{parts(n, 8), parts(m, 8), 4}, {8, 8, 4}},
        {floats(all * 15), floats(all * 15), n, m, 15}}},
      {"add_in_place", {line(all), {mn, mn, all}}},
      {"add_bias", {line(all), {mn, mn, floats(std::max(m, n)), m, n}}},
      {"divide_by_constants", {line(all), {mn, floats(all / 10 + 3), all}}},
      {"reverse", {line(all), {mn, mn, all}}},
      {"stencil", {line(all), {mn, mn, all}}},
      {"stencil_clamped", {line(all), {mn, mn, all}}},
      {"fill_triangle", {line(n), {floats(n * n), n}}},
      {"copy_positive", {line(all), {mn, mn, all}}},
      {"transpose", {plane(n, m), {mn, mn, m, n}}},
      {"transpose_flat", {line(all), {mn, mn, m, n}}},
      {"matmul", {plane(n, m), {mn, mk, kn, m, n, k}}},
      {"matmul_flat", {line(all), {mn, mk, kn, m, n, k}}},
      {"matmul_tiled", {plane(n, m, 4), {mn, mk, kn, m, n, k}}},
      {"sum_blocks", {few, {floats(132), mn, all}}},
      {"sum_atomically", {line(all), {floats(1), mn, all}}},
      {"softmax", {line(m), {mn, mn, m, n}}},
      {"gather", {line(n), {floats(n), mk, floats(n), n}}},
      {"gather_rows", {line(all), {mn, kn, floats(m), m, n}}},
      {"sum_segments", {line(n), {floats(n), mk, floats(n + 1), n}}},
      {"scatter_add", {line(n), {mk, floats(n), floats(n), n}}},
  };
}

Status add_kernels(const std::string& text, std::vector<MixedKernel>& mix) {
  const ptx::Module module = REPRISE_TRY(ptx::parse(text));
  ModuleAnalysis analysis = ModuleAnalysis::of(bytes_of(text));
  const Calls known = calls({1, 1, 1});
  for (const ptx::Function& function : module.functions) {
    const auto found = std::ranges::find_if(known, [&](const auto& entry) {
      const bool mangled = function.name.starts_with("_Z") && std::isdigit(entry.first[0]) != 0;
      return mangled ? function.name.find(entry.first) != std::string::npos
                     : function.name == entry.first;
    });
    if (found == known.end() || !function.is_kernel) continue;
    mix.push_back({found->first.substr(found->first.find_first_not_of("0123456789")),
                   analysis.summarize(function.name, module.arch),
                   ptx::pack(function.params).offsets, static_cast<size_t>(found - known.begin())});
  }
  return {};
}

}  // namespace

std::vector<Call> calls_with(Sizes sizes) {
  std::vector<Call> all;
  for (auto& [name, call] : calls(sizes)) all.push_back(std::move(call));
  return all;
}

Result<std::vector<MixedKernel>> kernel_mix() {
  std::vector<MixedKernel> mix;
  const std::string example = REPRISE_TRY(read_file(REPRISE_BUILD_DIR "/examples/train/train"));
  for (const ByteView image : REPRISE_TRY(binary::module_images(bytes_of(example)))) {
    const std::vector<binary::PtxEntry> entries = REPRISE_TRY(binary::ptx_entries(image));
    if (!entries.empty())
      REPRISE_TRY(add_kernels(REPRISE_TRY(binary::ptx_text(entries.front())), mix));
  }
  REPRISE_TRY(add_kernels(
      REPRISE_TRY(read_file(REPRISE_BUILD_DIR "/tests/analysis/analysis_kernels.ptx")), mix));
  if (mix.size() != calls({1, 1, 1}).size()) {
    return Error{"a kernel of the mix is missing from the build", "update bench/latency_mix.cc"};
  }
  return mix;
}

}  // namespace reprise::bench
