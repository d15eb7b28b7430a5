#include "tests/analysis/evaluator_model.h"

#include <algorithm>
#include <map>

namespace reprise::model {
namespace {

using expression::Node;
using Access = KernelSummary::Access;
using Number = __int128;

constexpr uint64_t kLongestLoop = 48;
constexpr uint64_t kMostThreads = 128;

Number read(Number bits, Type type) {
  const Number period = Number{1} << type.bits;
  const Number value = bits & (period - 1);
  return type.is_signed != 0 && value >= period / 2 ? value - period : value;
}

class Thread {
 public:
  Thread(const KernelSummary& summary, const LaunchShape& shape, std::span<const int64_t> arguments,
         uint64_t index, uint64_t data_seed, Touched& touched)
      : nodes_(summary.nodes),
        shape_(shape),
        arguments_(arguments),
        data_seed_(data_seed * 977 + index),
        touched_(touched) {
    for (size_t axis = 0; axis < 3; ++axis) {
      const uint64_t count = uint64_t{shape.grid[axis]} * shape.block[axis];
      indices_[expression::kThreadInGrid + axis] = index % count;
      indices_[expression::kThreadInBlock + axis] = index % count % shape.block[axis];
      indices_[expression::kBlockInGrid + axis] = index % count / shape.block[axis];
      index /= count;
    }
  }

  // Goes through the values of each counter, outer loops first.
  void run(const Access& access, std::span<const NodeId> counters) {
    lost_ = false;
    if (counters.empty()) return touch(access);
    const uint64_t last = value(nodes_[counters.front()].operands[0]);
    if (lost_) return;
    touched_.complete &= last <= kLongestLoop;
    for (uint64_t k = 0; k <= std::min(last, kLongestLoop); ++k) {
      counters_[counters.front()] = k;
      run(access, counters.subspan(1));
    }
  }

 private:
  void touch(const Access& access) {
    if (value(access.guard) == 0) return;
    const uint64_t begin = arguments_[access.pointer] + value(access.offset);
    for (uint32_t byte = 0; byte < access.size_bytes && !lost_; ++byte) {
      if ((access.traits & Access::kReads) != 0) touched_.read.insert(begin + byte);
      if ((access.traits & Access::kWrites) != 0) touched_.written.insert(begin + byte);
    }
  }

  [[nodiscard]] uint64_t anything(NodeId id) const {
    const uint64_t mixed = (data_seed_ * 1009 + id) * 0x9e3779b97f4a7c15;
    return mixed >> 62 == 0 ? mixed : (mixed >> 40) % 9;
  }

  uint64_t count(const Node& node) {
    const Type moving{static_cast<uint8_t>(std::abs(node.value)), node.value < 0};
    const Number start = value(node.operands[0]);
    const Number step = value(node.operands[1]);
    const Number bound = read(value(node.operands[2]), node.type);
    for (uint64_t k = 0; k < 4 * kLongestLoop; ++k) {
      const Number now = read(read(start + k * step, moving), node.type);
      const std::array holds{now<bound, now <= bound, now> bound, now >= bound, now != bound};
      if (!holds[static_cast<int>(node.op) - static_cast<int>(Op::kCountBelow)]) return k;
    }
    lost_ = true;
    touched_.complete = false;
    return 0;
  }

  uint64_t binary(NodeId id, uint64_t left, uint64_t right) {
    const Node& node = nodes_[id];
    const Number a = read(left, node.type);
    const Number b = read(right, node.type);
    const uint32_t places = std::min<uint32_t>(right, node.type.bits);
    switch (node.op) {
      case Op::kAdd:
        return left + right;
      case Op::kMultiply:
        return left * right;
      case Op::kDivide:
        return b == 0 ? anything(id) : a / b;
      case Op::kRemainder:
        return b == 0 ? anything(id) : a % b;
      case Op::kMin:
        return std::min(a, b);
      case Op::kMax:
        return std::max(a, b);
      case Op::kAnd:
        return read(a & b, {node.type.bits});
      case Op::kOr:
        return read(a | b, {node.type.bits});
      case Op::kXor:
        return read(a ^ b, {node.type.bits});
      case Op::kShiftLeft:
        return places == 64 ? 0 : left << places;
      case Op::kShiftRight:
        return a >> places;
      default:
        return node.op == Op::kLess ? a < b : a == b;
    }
  }

  uint64_t value(NodeId id) {
    const Node& node = nodes_[id];
    if (node.op >= Op::kCountBelow) return count(node);
    switch (node.op) {
      case Op::kConstant:
        return node.value;
      case Op::kArgument:
        return read(arguments_[node.value / 8], {node.type.bits, 1});
      case Op::kShape:
        return node.value < 3 ? shape_.block[node.value] : shape_.grid[node.value - 3];
      case Op::kThread:
        return indices_[node.value];
      case Op::kOpaque:
        return anything(id);
      case Op::kCounter:
        return counters_.at(id);
      case Op::kExtend:
        return read(value(node.operands[0]), node.type);
      case Op::kSelect:
      case Op::kDecide:
        return value(node.operands[value(node.operands[0]) != 0 ? 1 : 2]);
      default:
        return binary(id, value(node.operands[0]), value(node.operands[1]));
    }
  }

  std::span<const Node> nodes_;
  const LaunchShape& shape_;
  std::span<const int64_t> arguments_;
  uint64_t data_seed_;
  Touched& touched_;
  std::array<uint64_t, expression::kFirstCounter> indices_{};
  std::map<NodeId, uint64_t> counters_;
  bool lost_ = false;  // A count was too large to find, so the value in hand is wrong.
};

std::vector<NodeId> counters_of(const Access& access, std::span<const Node> nodes) {
  std::vector<bool> used(nodes.size());
  used[access.guard] = used[access.offset] = true;
  std::vector<NodeId> counters;
  for (NodeId id = nodes.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const NodeId input : nodes[id].inputs()) used[input] = true;
    if (nodes[id].op == Op::kCounter) counters.insert(counters.begin(), id);
  }
  return counters;
}

}  // namespace

Builder::Builder() {
  constant(0);
  constant(1);
  for (uint32_t index = 0; index < kPointers; ++index) {
    summary.pointers.push_back(
        {.argument_offset = 8 * index, .name = "argument " + std::to_string(index)});
  }
}

NodeId Builder::make(Op op, Type type, std::array<NodeId, 3> operands, int64_t value) {
  std::vector<Node>& nodes = summary.nodes;
  Node node{op, type, 0, {operands[0], operands[1], operands[2]}, value};
  for (const NodeId input : node.inputs()) {
    node.depth = std::max<uint8_t>(node.depth, nodes[input].depth + 1);
  }
  const NodeId id = std::find(nodes.begin(), nodes.end(), node) - nodes.begin();
  if (id == nodes.size()) nodes.push_back(node);
  return id;
}

void Builder::access(uint32_t pointer, uint32_t traits, NodeId guard, NodeId index, Type type,
                     uint32_t size_bytes) {
  const NodeId wide = type.bits == 64 ? index : make(Op::kExtend, type, {index});
  Access& made = summary.accesses.emplace_back();
  made.pointer = pointer;
  made.guard = guard;
  made.offset = times(wide, constant(size_bytes));
  made.size_bytes = size_bytes;
  made.traits = traits;
  made.line = summary.accesses.size();
}

Touched interpret(const KernelSummary& summary, const LaunchShape& shape,
                  std::span<const int64_t> arguments, uint64_t data_seed) {
  uint64_t threads = 1;
  for (size_t axis = 0; axis < 3; ++axis) threads *= uint64_t{shape.grid[axis]} * shape.block[axis];
  Touched touched{.complete = threads <= kMostThreads};
  for (const Access& access : summary.accesses) {
    const std::vector<NodeId> counters = counters_of(access, summary.nodes);
    for (uint64_t turn = 0; turn < std::min(threads, kMostThreads); ++turn) {
      const std::array spread{turn / 3, threads - 1 - turn / 3,
                              turn * 0x9e3779b97f4a7c15 % threads};
      const uint64_t index = threads <= kMostThreads ? turn : spread[turn % 3];
      Thread(summary, shape, arguments, index, data_seed, touched).run(access, counters);
    }
  }
  return touched;
}

}  // namespace reprise::model
