// Launches that are judged against two allocations, for comparing footprints with known ranges.
#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "analysis/binary/cubin.h"
#include "analysis/footprint/launch_evaluator.h"

namespace reprise::sass {

// Each lies across a multiple of 2^32, so that addresses in it need their carries.
constexpr int64_t kOut = 0x7f0100000000 - 256;
constexpr int64_t kIn = 0x7f0900000000 - 256;
constexpr int64_t kAllocationBytes = int64_t{1} << 34;

// The bytes from the first to the last, counted from `base`. Both are 0 if there are none near it.
using Span = std::pair<int64_t, int64_t>;

inline Span span_of(const std::vector<Box>& boxes, int64_t base) {
  std::optional<Span> all;
  for (const Box& box : boxes) {
    const int64_t begin = static_cast<int64_t>(raw(box.begin)) - base;
    const int64_t end = static_cast<int64_t>(raw(box.hull().end)) - base;
    if (begin < 0 || begin >= kAllocationBytes) continue;
    all = all ? Span{std::min(all->first, begin), std::max(all->second, end)} : Span{begin, end};
  }
  return all.value_or(Span{});
}

// A value is taken for each eight bytes of a parameter, or each four of one that is no multiple.
inline Bytes pack(const binary::Cubin::Kernel& kernel, const std::vector<int64_t>& values) {
  Bytes bytes;
  auto value = values.begin();
  for (const auto& [offset, size_bytes] : kernel.parameters) {
    bytes.resize(offset + size_bytes);
    const uint32_t each = size_bytes % 8 == 0 ? 8 : std::min(size_bytes, 4U);
    for (uint32_t at = 0; at < size_bytes && value != values.end(); at += each)
      std::memcpy(&bytes[offset + at], &*value++, each);
  }
  return bytes;
}

struct Judged {
  Verdict verdict;
  std::string reason;
  Footprint footprint;

  [[nodiscard]] Span written(int64_t base = kOut) const {
    return span_of(footprint.may_write, base);
  }
  [[nodiscard]] Span read(int64_t base = kIn) const {
    return span_of(footprint.may_read_first, base);
  }
};

inline Judged judge(LaunchEvaluator& evaluator, uint32_t blocks, uint32_t threads,
                    ByteView arguments) {
  AllocationMap allocations;
  for (const uint64_t base : {kOut, kIn})
    allocations.add({DeviceAddress{base}, DeviceAddress{base + kAllocationBytes}});
  const Judgement& it = evaluator.judge({{blocks, 1, 1}, {threads, 1, 1}}, arguments, allocations);
  return {it.verdict, it.reason(), it.footprint};
}

}  // namespace reprise::sass
