#include "analysis/summary/idioms.h"

#include <algorithm>

#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

// The operation on each side of a flag, or of a select that has a constant side.
std::optional<NodeId> distribute(Graph& graph, const Node& node) {
  const auto [left, right, unused] = node.operands;
  const Node choice = graph[left];
  const auto on = [&, right = right](NodeId side) {
    return graph.make(node.op, node.type, side, right);
  };
  if (choice.op == Op::kDecide && (graph.constant_of(right) || graph.is_condition(right))) {
    const NodeId yes = on(Graph::kTrue);
    return graph.select(left, yes, on(Graph::kFalse));
  }
  if (choice.op == Op::kConstant && graph[right].op == Op::kDecide)
    return graph.make(node.op, node.type, right, left);
  if (node.op != Op::kEqual || choice.op != Op::kSelect || !graph.constant_of(right) ||
      (!graph.constant_of(choice.operands[1]) && !graph.constant_of(choice.operands[2]))) {
    return std::nullopt;
  }
  const NodeId yes = graph.truth(on(choice.operands[1]));
  return graph.choose(choice.operands[0], yes, graph.truth(on(choice.operands[2])));
}

// The condition that the node is negative, if it is the sign bits of two numbers put together.
std::optional<NodeId> joint_sign(Graph& graph, NodeId id, Type type) {
  const Node node = graph[id];
  if ((node.op != Op::kOr && node.op != Op::kAnd) || node.type.bits != type.bits)
    return std::nullopt;
  const NodeId first = graph.less(type, node.operands[0], Graph::kFalse);
  const NodeId second = graph.less(type, node.operands[1], Graph::kFalse);
  return node.op == Op::kOr ? graph.either(first, second) : graph.both(first, second);
}

std::optional<NodeId> as_sign_test(Graph& graph, const Node& node) {
  if (node.type.is_signed == 0) return std::nullopt;
  if (node.operands[1] == Graph::kFalse) return joint_sign(graph, node.operands[0], node.type);
  const auto negative = graph.constant_of(node.operands[0]) == -1
                            ? joint_sign(graph, node.operands[1], node.type)
                            : std::nullopt;
  return negative ? std::optional(graph.opposite(*negative)) : std::nullopt;
}

std::optional<NodeId> as_test_of_both(Graph& graph, const Node& node) {
  const Node joint = graph[node.operands[0]];
  if (node.operands[1] != Graph::kFalse || joint.op != Op::kOr || joint.type.bits != node.type.bits)
    return std::nullopt;
  const auto is_zero = [&](NodeId id) {
    return graph.truth(graph.make(Op::kEqual, node.type, id, Graph::kFalse));
  };
  const NodeId first = is_zero(joint.operands[0]);
  return graph.both(first, is_zero(joint.operands[1]));
}

// (x >> 31) & y is y where x is negative.
std::optional<NodeId> as_sign_mask(Graph& graph, const Node& node) {
  const Type type{node.type.bits, 1};
  for (const int side : {0, 1}) {
    const Node mask = graph[node.operands[side]];
    if (mask.op != Op::kShiftRight || mask.type != type ||
        graph.constant_of(mask.operands[1]) != type.bits - 1)
      continue;
    const NodeId is_negative = graph.less(type, mask.operands[0], Graph::kFalse);
    return graph.select(is_negative, graph.make(Op::kExtend, {type.bits}, node.operands[1 - side]),
                        Graph::kFalse);
  }
  return std::nullopt;
}

// Whether the upper half of `id` is 0 wherever `tested` is.
bool shows_narrow(const Graph& graph, NodeId tested, NodeId id) {
  const Node upper = graph[tested];
  const Node node = graph[id];
  const auto with =
      upper.inputs().size() == 2 ? graph.constant_of(upper.operands[1]) : std::nullopt;
  if (upper.op == Op::kShiftRight && upper.type == Type{32, 1} && with == 31)
    return node.op == Op::kExtend && node.type == upper.type &&
           node.operands[0] == upper.operands[0];
  const bool is_masked = upper.op == Op::kAnd && with == -(int64_t{1} << 32);
  if ((!is_masked && (upper.op != Op::kShiftRight || with != 32)) || upper.type.bits != 64)
    return false;
  const Node joint = graph[upper.operands[0]];
  return upper.operands[0] == id || (joint.op == Op::kOr && joint.type.bits == 64 &&
                                     (joint.operands[0] == id || joint.operands[1] == id));
}

// Whether the upper half of `id` is 0 wherever the condition holds.
bool is_narrow(Graph& graph, NodeId id, NodeId condition) {
  const Node node = graph[id];
  if (node.op == Op::kShape) return true;
  if (node.op == Op::kConstant) return node.value >> 32 == 0;
  if (node.op == Op::kExtend && node.type.bits <= 32 && node.type.is_signed == 0) return true;
  return std::ranges::any_of(graph.facts(condition), [&](const Fact& fact) {
    const Node test = graph[fact.test];
    // The low 32 bits of a shifted number are its upper half, and those of a masked one are not.
    return fact.outcome && test.op == Op::kEqual && test.operands[1] == Graph::kFalse &&
           test.type.bits >= (graph[test.operands[0]].op == Op::kAnd ? 64 : 32) &&
           shows_narrow(graph, test.operands[0], id);
  });
}

}  // namespace

std::optional<NodeId> as_decision(Graph& graph, const Node& node) {
  if (node.op == Op::kLess) return as_sign_test(graph, node);
  if (node.op != Op::kEqual && node.op != Op::kAnd && node.op != Op::kOr && node.op != Op::kXor)
    return std::nullopt;
  graph.spend();
  if (node.op == Op::kEqual && node.operands[0] == node.operands[1]) return Graph::kTrue;
  if (const auto known = distribute(graph, node)) return known;
  if (node.op == Op::kEqual) return as_test_of_both(graph, node);
  return node.op == Op::kAnd ? as_sign_mask(graph, node) : std::nullopt;
}

std::optional<NodeId> as_wide_division(Graph& graph, NodeId condition, NodeId if_true,
                                       NodeId if_false) {
  for (const bool holds : {false, true}) {
    const NodeId result = holds ? if_false : if_true;
    const Node wide = graph[result];
    if ((wide.op != Op::kDivide && wide.op != Op::kRemainder) || wide.type.bits != 64) continue;
    Node narrow = graph[holds ? if_true : if_false];
    if (narrow.op == Op::kExtend && narrow.type == Type{32}) narrow = graph[narrow.operands[0]];
    if (narrow.op != wide.op || narrow.type != Type{32}) continue;
    const NodeId where = holds ? condition : graph.opposite(condition);
    const auto fits = [&](size_t index) {
      return are_equal(graph, narrow.operands[index], wide.operands[index], 32) &&
             is_narrow(graph, wide.operands[index], where);
    };
    if (fits(0) && fits(1)) return result;
  }
  return std::nullopt;
}

NodeId without_sentinels(Graph& graph, NodeId value, NodeId condition, bool holds) {
  const Node choice = graph[value];
  // A launch decides by itself the choices that no data goes into.
  if (choice.op != Op::kSelect || !graph.is_vague(value) || !graph.is_vague(condition))
    return value;
  const auto [test, if_true, if_false] = choice.operands;
  if (!graph.constant_of(if_true) && !graph.constant_of(if_false)) return value;
  const NodeId given = holds ? condition : graph.opposite(condition);
  const bool is_first = graph.constant_of(if_true).has_value();
  if (!graph.implies(given, is_first ? graph.opposite(test) : test)) return value;
  return without_sentinels(graph, is_first ? if_false : if_true, condition, holds);
}

}  // namespace reprise::ir
