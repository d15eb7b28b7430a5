#include "analysis/explain/samples.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

namespace reprise::explain {
namespace {

using expression::Node;
using expression::Op;

constexpr size_t kUnusualLaunches = 16;
constexpr uint64_t kSpacingBytes = 1024 * kGiB;
constexpr uint64_t kTensorUnitBytes = 4 * kKiB;
constexpr int64_t kMaxThreshold = 1 << 20;

uint64_t address_of(size_t pointer) { return (pointer + 1) * kSpacingBytes + kSpacingBytes / 2; }

class LaunchMaker {
 public:
  explicit LaunchMaker(const KernelSummary& summary) : summary_(summary) {
    for (const Node& node : summary.nodes) note(node);
    for (const KernelSummary::TensorMap& map : summary.tensor_maps) {
      argument_bytes_ = std::max(argument_bytes_, size_t{map.bounds_offset} + 16);
    }
    for (const KernelSummary::Pointer& pointer : summary.pointers) {
      if (!pointer.symbol.empty()) continue;
      argument_bytes_ = std::max(argument_bytes_, size_t{pointer.argument_offset} + 8);
    }
  }

  Launch make(size_t round) { return {shape(round), arguments(round)}; }

 private:
  void note(const Node& node) {
    if (node.op == Op::kThread) uses_axis_[node.value % 3] = true;
    if (node.op == Op::kArgument) {
      argument_bytes_ = std::max<size_t>(argument_bytes_, node.value + node.type.bits / 8);
    }
    if (node.inputs().size() != 2) return;
    for (const int side : {0, 1}) {
      const Node* tested = &summary_.nodes[node.operands[side]];
      const Node& other = summary_.nodes[node.operands[1 - side]];
      if (tested->op == Op::kExtend) tested = &summary_.nodes[tested->operands[0]];
      if (tested->op != Op::kArgument || other.op != Op::kConstant) continue;
      const bool is_modest = other.value >= 0 && other.value < kMaxThreshold;
      if (node.op == Op::kEqual || node.op == Op::kFloatEqual) {
        thresholds_[tested->value].push_back(other.value);
      } else if (node.op == Op::kLess && is_modest) {
        thresholds_[tested->value].push_back(other.value + side);
      }
    }
  }

  LaunchShape shape(size_t round) {
    constexpr std::array<uint32_t, 4> kWidths{32, 8, 16, 64};
    LaunchShape shape;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (!uses_axis_[axis]) continue;
      shape.block[axis] = axis == 0 ? kWidths[round % kWidths.size()] : 2 + random_() % 3;
      // Some kernels divide by half of the grid.
      shape.grid[axis] = round < kSamples ? 1 + random_() % 4 : 4;
    }
    return shape;
  }

  // Equal sizes come first, since they suit most kernels.
  int64_t usual_value(const Node& argument, size_t round) {
    constexpr std::array<int64_t, 4> kEqualSizes{64, 37, 7, 2};
    const auto value = static_cast<int64_t>(1 + random_() % (round % 2 == 0 ? 12 : 90));
    if (round < kEqualSizes.size()) return kEqualSizes[round];
    const std::vector<int64_t>& special = thresholds_[argument.value];
    return !special.empty() && random_() % 3 == 0 ? special[random_() % special.size()] : value;
  }

  int64_t unusual_value(size_t round) {
    constexpr std::array<int64_t, 4> kSizes{1, 256, 4096, 32};
    return kSizes[round < kSizes.size() ? round : random_() % 2 * (random_() % kSizes.size())];
  }

  Bytes arguments(size_t round) {
    Bytes bytes(argument_bytes_);
    for (const Node& node : summary_.nodes) {
      if (node.op != Op::kArgument) continue;
      const int64_t value =
          round < kSamples ? usual_value(node, round) : unusual_value(round - kSamples);
      std::memcpy(&bytes[node.value], &value, node.type.bits / 8);
    }
    for (size_t index = 0; index < summary_.pointers.size(); ++index) {
      const KernelSummary::Pointer& pointer = summary_.pointers[index];
      const uint64_t address = address_of(index);
      if (pointer.symbol.empty()) std::memcpy(&bytes[pointer.argument_offset], &address, 8);
    }
    for (const KernelSummary::TensorMap& map : summary_.tensor_maps) {
      const uint64_t size_bytes = (round + 1) * kTensorUnitBytes;
      std::memcpy(&bytes[size_t{map.bounds_offset} + 8], &size_bytes, 8);
    }
    return bytes;
  }

  const KernelSummary& summary_;
  size_t argument_bytes_ = 0;
  std::array<bool, 3> uses_axis_{};
  // For each argument, values that turn a test of it.
  std::map<int64_t, std::vector<int64_t>> thresholds_;
  std::mt19937 random_;
};

void gather(const std::vector<Box>& boxes, std::vector<std::optional<Sample::Hull>>& hulls) {
  for (const Box& box : boxes) {
    const size_t pointer = raw(box.begin) / kSpacingBytes - 1;
    const auto begin = static_cast<int64_t>(raw(box.begin) - address_of(pointer));
    const auto end = static_cast<int64_t>(raw(box.hull().end) - address_of(pointer));
    const Sample::Hull known = hulls.at(pointer).value_or(Sample::Hull{begin, end});
    hulls[pointer] = {std::min(known.begin, begin), std::max(known.end, end)};
  }
}

}  // namespace

std::vector<Launch> made_up_launches(const KernelSummary& summary) {
  LaunchMaker maker(summary);
  std::vector<Launch> launches(kSamples + kUnusualLaunches);
  for (size_t round = 0; round < launches.size(); ++round) launches[round] = maker.make(round);
  return launches;
}

std::vector<Sample> sample_launches(const KernelSummary& summary) {
  LaunchEvaluator evaluator(summary);
  AllocationMap allocations;
  for (size_t index = 0; index < summary.pointers.size(); ++index) {
    const std::string& symbol = summary.pointers[index].symbol;
    const DeviceAddress address{address_of(index)};
    if (symbol.empty()) {
      allocations.add({DeviceAddress{raw(address) - kRoomBytes}, address + kRoomBytes});
    } else {
      evaluator.bind(symbol, {address, address + kRoomBytes});
    }
  }
  LaunchMaker maker(summary);
  std::vector<Sample> samples(kSamples);
  for (size_t round = 0; round < kSamples; ++round) {
    Sample& sample = samples[round] = {maker.make(round)};
    const Judgement& judgement = evaluator.judge(sample.shape, sample.arguments, allocations);
    sample.verdict = judgement.verdict;
    sample.reason = judgement.reason();
    sample.read.resize(summary.pointers.size());
    sample.written.resize(summary.pointers.size());
    if (judgement.verdict == Verdict::kUnknown) continue;
    gather(judgement.footprint.may_read_first, sample.read);
    gather(judgement.footprint.may_write, sample.written);
  }
  return samples;
}

}  // namespace reprise::explain
