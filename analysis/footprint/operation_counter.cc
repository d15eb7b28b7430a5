#include "analysis/footprint/operation_counter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "analysis/footprint/scalars.h"

namespace reprise {
namespace {

using namespace expression;
using Value = Scalars::Value;

constexpr int kSamples = 256;
constexpr size_t kMostKnown = 64;
// A larger bound only says that the loop ends.
constexpr uint64_t kMostIterations = uint64_t{1} << 30;
constexpr Value kUndefined{0, true};

// The sample's choice among `count` values, along one dimension. Each dimension is covered evenly,
// and no two move in step.
int64_t pick(int sample, int64_t dimension, uint64_t count) {
  constexpr double kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59};
  const double turns = (sample + 0.5) * std::sqrt(kPrimes[dimension % std::ssize(kPrimes)]);
  return static_cast<int64_t>((turns - std::floor(turns)) * static_cast<double>(count));
}

class Sample {
 public:
  Sample(int number, const LaunchShape& shape, ByteView arguments)
      : number_(number), shape_(shape), arguments_(arguments) {}

  [[nodiscard]] Value evaluate(const Node& node, const std::vector<Value>& values) const {
    std::array<Value, 3> operands{};
    std::ranges::transform(node.inputs(), operands.begin(), [&](NodeId id) { return values[id]; });
    const auto [a, b, c] = operands;
    switch (node.op) {
      case Op::kConstant:
        return {node.value};
      case Op::kArgument:
        return {
            extend(static_cast<int64_t>(read_argument(arguments_, node.value, node.type.bits / 8)),
                   {node.type.bits, 1})};
      case Op::kShape:
        return {node.value < kGridSize ? shape_.block[node.value]
                                       : shape_.grid[node.value - kGridSize]};
      case Op::kThread:
        return {thread(node.value)};
      case Op::kOpaque:
        return kUndefined;
      case Op::kCounter:
        if (a.undefined || static_cast<uint64_t>(a.bits) > kMostIterations) return kUndefined;
        return {pick(number_, node.value, a.bits + 1)};
      case Op::kDecide:
        if (a.undefined) return {b.undefined || c.undefined || b.bits != 0 || c.bits != 0};
        [[fallthrough]];
      default:
        return value_of(node, operands);
    }
  }

 private:
  [[nodiscard]] int64_t thread(int64_t which) const {
    const int64_t axis = which % 3;
    const int64_t block = shape_.block[axis];
    const int64_t in_grid = pick(number_, axis, block * shape_.grid[axis]);
    if (which >= kThreadInGrid) return in_grid;
    return which >= kBlockInGrid ? in_grid / block : in_grid % block;
  }

  int number_;
  const LaunchShape& shape_;
  ByteView arguments_;
};

}  // namespace

OperationCounter::OperationCounter(Arithmetic arithmetic) : arithmetic_(std::move(arithmetic)) {
  std::ranges::copy_if(arithmetic_.nodes, std::back_inserter(arguments_),
                       [](const Node& node) { return node.op == Op::kArgument; });
}

double OperationCounter::count(const LaunchShape& shape, ByteView packed_arguments) {
  if (!arithmetic_.known) return -1;
  if (arithmetic_.terms.empty()) return 0;
  std::string key(text_of(std::as_bytes(std::span(&shape, 1))));
  for (const Node& node : arguments_) {
    if (node.value + node.type.bits / 8 > std::ssize(packed_arguments)) return -1;
    key += text_of(packed_arguments.subspan(node.value, node.type.bits / 8));
  }
  if (known_.size() == kMostKnown) known_.clear();
  const auto [entry, is_new] = known_.try_emplace(std::move(key));
  if (is_new) entry->second = estimate(shape, packed_arguments);
  return entry->second;
}

double OperationCounter::estimate(const LaunchShape& shape, ByteView arguments) const {
  const std::vector<Node>& nodes = arithmetic_.nodes;
  std::vector<Value> values(nodes.size());
  double total = 0;
  for (int number = 0; number < kSamples; ++number) {
    const Sample sample(number, shape, arguments);
    for (size_t id = 0; id < nodes.size(); ++id) values[id] = sample.evaluate(nodes[id], values);
    for (const Arithmetic::Term& term : arithmetic_.terms) {
      if (!values[term.guard].undefined && values[term.guard].bits == 0) continue;
      double operations = term.operations;
      for (const NodeId counter : term.counters) {
        if (values[counter].undefined) return -1;
        // That of a loop which runs once is a constant.
        if (nodes[counter].op == Op::kCounter)
          operations *= static_cast<double>(values[nodes[counter].operands[0]].bits + 1);
      }
      total += operations;
    }
  }
  for (size_t axis = 0; axis < 3; ++axis)
    total *= static_cast<double>(shape.block[axis]) * shape.grid[axis];
  return total / kSamples;
}

}  // namespace reprise
