#include "analysis/summary/graph.h"

#include <algorithm>
#include <set>

#include "analysis/footprint/scalars.h"
#include "analysis/summary/idioms.h"

namespace reprise::ir {
namespace {

using expression::extend;

constexpr size_t kMaxWork = 4'000'000;
constexpr NodeId kNoTest = UINT32_MAX;

// The result of a typed operation on constants, where it is plain.
std::optional<int64_t> fold(Op op, Type type, int64_t left_bits, int64_t right_bits) {
  const int64_t left = extend(left_bits, type);
  const int64_t right = extend(right_bits, type);
  const bool is_less = type.is_signed != 0
                           ? left < right
                           : static_cast<uint64_t>(left) < static_cast<uint64_t>(right);
  if (op == Op::kLess) return is_less;
  if (op == Op::kEqual) return left == right;
  if (op == Op::kMin || op == Op::kMax) return is_less == (op == Op::kMin) ? left : right;
  if (left < 0 || right < 0) return std::nullopt;
  if (op == Op::kAnd) return left & right;
  if (op == Op::kOr) return left | right;
  if (op == Op::kXor) return left ^ right;
  if (op == Op::kShiftRight && right_bits == right && right < type.bits) return left >> right;
  if (op == Op::kDivide && right > 0) return left / right;
  if (op == Op::kRemainder && right > 0) return left % right;
  return std::nullopt;
}

}  // namespace

size_t Graph::Hash::operator()(const Node& node) const {
  return std::hash<std::string_view>{}(text_of(std::as_bytes(std::span(&node, 1))));
}

Graph::Graph() { REPRISE_CHECK(constant(0) == kFalse && constant(1) == kTrue); }

void Graph::spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWork) throw NotUnderstood{"it is too complex"};
}

std::optional<int64_t> Graph::constant_of(NodeId id) const {
  return nodes_[id].op == Op::kConstant ? std::optional(nodes_[id].value) : std::nullopt;
}

bool Graph::has_origin(NodeId id, Origin origin) const {
  return nodes_[id].op == Op::kOpaque && provenances_[nodes_[id].value].origin == origin;
}

NodeId Graph::intern(Node node) {
  spend(4);
  node.depth = 0;
  uint8_t flags = node.op == Op::kOpaque ? kVague : 0;
  if (node.op == Op::kThread && node.value / 3 * 3 != expression::kBlockInGrid) flags = kPerThread;
  for (const NodeId input : node.inputs()) {
    flags |= flags_[input];
    node.depth = std::max<uint8_t>(node.depth, nodes_[input].depth + 1);
  }
  if (node.depth > expression::kMaxDepth) throw NotUnderstood{"its conditions nest too deeply"};
  if (node.depth > kMaxValueDepth && node.op != Op::kDecide) {
    return opaque({.values = {node.inputs().begin(), node.inputs().end()}});
  }
  const auto [entry, is_new] = ids_.emplace(node, size());
  if (is_new) {
    nodes_.push_back(node);
    flags_.push_back(flags);
  }
  return entry->second;
}

NodeId Graph::opaque(Provenance provenance) {
  provenances_.push_back(std::move(provenance));
  return intern({.op = Op::kOpaque, .value = static_cast<int64_t>(provenances_.size() - 1)});
}

// The sums that compilers write for a thread's index in the grid, and for a remainder.
std::optional<NodeId> Graph::recognize_sum(NodeId term, NodeId other) {
  const Node product = nodes_[term];
  if (product.op != Op::kMultiply) return std::nullopt;
  const Node thread = nodes_[other];
  if (thread.op == Op::kThread && thread.value < expression::kBlockInGrid) {
    const auto along = [&](Op op, int64_t x) {
      return intern({.op = op, .value = x + thread.value});
    };
    if (term == multiply(along(Op::kThread, expression::kBlockInGrid),
                         along(Op::kShape, expression::kBlockSize))) {
      return along(Op::kThread, expression::kThreadInGrid);
    }
  }
  const Node subtracted = nodes_[product.operands[0]];
  if (constant_of(product.operands[1]) != -1 || subtracted.op != Op::kMultiply) return std::nullopt;
  for (const int side : {0, 1}) {
    Node division = nodes_[subtracted.operands[side]];
    if (division.op == Op::kDivide && division.operands[0] == other &&
        division.operands[1] == subtracted.operands[1 - side]) {
      division.op = Op::kRemainder;
      return intern(division);
    }
  }
  return std::nullopt;
}

NodeId Graph::add(NodeId left, NodeId right) {
  if (constant_of(left) || (!constant_of(right) && left > right)) std::swap(left, right);
  if (const auto addend = constant_of(right)) {
    const auto plus = [&](uint64_t value) {
      return constant(static_cast<int64_t>(value + *addend));
    };
    if (*addend == 0) return left;
    if (const auto value = constant_of(left)) return plus(*value);
    const Node sum = nodes_[left];
    if (const auto value = sum.op == Op::kAdd ? constant_of(sum.operands[1]) : std::nullopt) {
      return add(sum.operands[0], plus(*value));
    }
  }
  if (const auto known = recognize_sum(left, right)) return *known;
  if (const auto known = recognize_sum(right, left)) return *known;
  return intern({.op = Op::kAdd, .operands = {left, right}});
}

NodeId Graph::multiply(NodeId left, NodeId right) {
  if (constant_of(left) || (!constant_of(right) && left > right)) std::swap(left, right);
  if (const auto factor = constant_of(right)) {
    if (*factor == 0) return right;
    if (*factor == 1) return left;
    if (const auto value = constant_of(left)) {
      return constant(static_cast<int64_t>(static_cast<uint64_t>(*value) * *factor));
    }
  }
  return intern({.op = Op::kMultiply, .operands = {left, right}});
}

NodeId Graph::select(NodeId condition, NodeId if_true, NodeId if_false) {
  if (condition == kTrue || if_true == if_false) return if_true;
  if (condition == kFalse) return if_false;
  const auto where = [&](NodeId value, bool holds) {
    const Node inner = nodes_[value];
    if (inner.op != Op::kSelect || first_test(inner.operands[0]) != first_test(condition))
      return value;
    if (inner.operands[0] == condition) return inner.operands[holds ? 1 : 2];
    return inner.operands[0] == opposite(condition) ? inner.operands[holds ? 2 : 1] : value;
  };
  if_true = where(if_true, true);
  if_false = where(if_false, false);
  if_true = without_sentinels(*this, if_true, condition, true);
  if_false = without_sentinels(*this, if_false, condition, false);
  if (if_true == if_false) return if_true;
  if (is_condition(if_true) && is_condition(if_false)) return choose(condition, if_true, if_false);
  if (const auto known = as_wide_division(*this, condition, if_true, if_false)) return *known;
  return intern({.op = Op::kSelect, .operands = {condition, if_true, if_false}});
}

NodeId Graph::low_bits(NodeId id, uint8_t bits) {
  const Node node = nodes_[id];
  if (node.op == Op::kExtend && node.type.bits >= bits) return low_bits(node.operands[0], bits);
  if (node.op == Op::kConstant) return constant(extend(node.value, {bits, bits > 1}));
  if (bits == 64 || (node.op != Op::kAdd && node.op != Op::kMultiply)) return id;
  if (const auto known = low_bits_.find({id, bits}); known != low_bits_.end()) return known->second;
  const NodeId left = low_bits(node.operands[0], bits);
  const NodeId right = low_bits(node.operands[1], bits);
  return low_bits_[{id, bits}] = node.op == Op::kAdd ? add(left, right) : multiply(left, right);
}

NodeId Graph::make(Node node) {
  const auto [a, b, c] = node.operands;
  if (node.inputs().empty() || node.op == Op::kCounter || node.op >= Op::kCountBelow) {
    return intern(node);
  }
  if (node.op == Op::kAdd) return add(a, b);
  if (node.op == Op::kMultiply) return multiply(a, b);
  if (node.op == Op::kSelect || node.op == Op::kDecide) return select(truth(a), b, c);
  if (node.type.bits == 1) {
    if (const auto logical = make_logical(node)) return *logical;
  }
  return make_typed(node);
}

std::optional<NodeId> Graph::make_logical(const Node& node) {
  if (node.op != Op::kAnd && node.op != Op::kOr && node.op != Op::kXor) return std::nullopt;
  const NodeId left = truth(node.operands[0]);
  const NodeId right = truth(node.operands[1]);
  if (node.op == Op::kXor) return choose(left, opposite(right), right);
  return node.op == Op::kAnd ? both(left, right) : either(left, right);
}

NodeId Graph::make_typed(Node node) {
  const Type type = node.type;
  const bool is_shift = node.op == Op::kShiftLeft || node.op == Op::kShiftRight;
  const NodeId left = node.operands[0] = low_bits(node.operands[0], type.bits);
  const Node inner = nodes_[left];
  if (node.op == Op::kExtend) {
    if (inner.op == Op::kConstant) return constant(extend(inner.value, type));
    if (is_condition(left) && type != Type{1, 1}) return left;
    const bool is_small = inner.op == Op::kShape ||
                          (inner.op == Op::kThread && inner.value < expression::kThreadInGrid);
    return type.bits == 64 || (is_small && type.bits >= 32) ? left : intern(node);
  }
  node.operands[1] = low_bits(node.operands[1], is_shift ? 32 : type.bits);
  const auto right = constant_of(node.operands[1]);
  if (const auto value = right && inner.op == Op::kConstant
                             ? fold(node.op, type, inner.value, *right)
                             : std::nullopt) {
    return constant(*value);
  }
  if (const auto known = as_decision(*this, node)) return *known;
  const bool compares_floats = node.op == Op::kFloatLess || node.op == Op::kFloatEqual;
  if (compares_floats && (is_vague(left) || is_vague(node.operands[1]))) {
    return make(Op::kExtend, kPredicate, opaque({.values = {left, node.operands[1]}}));
  }
  if (node.op == Op::kXor && right == -1) return add(multiply(left, constant(-1)), constant(-1));
  if (is_shift && right == 0) return make(Op::kExtend, type, left);
  if (is_shift && right && *right >= 0 && *right < type.bits) {
    if (node.op == Op::kShiftLeft) return multiply(left, constant(int64_t{1} << *right));
    // Joins the two shifts of a division by a constant, which is recognised only as a whole.
    const bool shifts_high_half = inner.op == Op::kShiftRight &&
                                  inner.type == Type{64, type.is_signed} && type.bits == 32 &&
                                  constant_of(inner.operands[1]) == 32;
    if (shifts_high_half) {
      return intern({inner.op, inner.type, 0, {inner.operands[0], constant(32 + *right)}});
    }
  }
  return intern(node);
}

NodeId Graph::substitute(NodeId id, Substitution& substitution) {
  if (const auto known = substitution.find(id); known != substitution.end()) return known->second;
  spend();
  Node node = nodes_[id];
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    node.operands[index] = substitute(node.operands[index], substitution);
  }
  return substitution[id] = node == nodes_[id] ? id : make(node);
}

bool Graph::is_condition(NodeId id) const { return id <= kTrue || nodes_[id].op == Op::kDecide; }

NodeId Graph::truth(NodeId id) {
  id = low_bits(id, 1);
  if (is_condition(id)) return id;
  const Node node = nodes_[id];
  if (node.op == Op::kSelect) {
    spend();
    return choose(node.operands[0], truth(node.operands[1]), truth(node.operands[2]));
  }
  if (node.op < Op::kLess || node.op > Op::kFloatEqual) {
    id = intern({Op::kExtend, kPredicate, 0, {id}});
    if (nodes_[id].op == Op::kOpaque) return truth(id);
  }
  return intern({.op = Op::kDecide, .operands = {id, kTrue, kFalse}});
}

NodeId Graph::first_test(NodeId condition) const {
  return condition <= kTrue ? kNoTest : nodes_[condition].operands[0];
}

NodeId Graph::branch(NodeId condition, NodeId test, bool outcome) const {
  return first_test(condition) == test ? nodes_[condition].operands[outcome ? 1 : 2] : condition;
}

NodeId Graph::choose(NodeId condition, NodeId if_true, NodeId if_false) {
  if (condition == kTrue || if_true == if_false) return if_true;
  if (condition == kFalse) return if_false;
  const std::array key{condition, if_true, if_false};
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;
  spend(4);
  const NodeId test = std::min({first_test(condition), first_test(if_true), first_test(if_false)});
  const auto given = [&](bool outcome) {
    return choose(branch(condition, test, outcome), branch(if_true, test, outcome),
                  branch(if_false, test, outcome));
  };
  const NodeId yes = given(true);
  const NodeId no = given(false);
  return choices_[key] = yes == no ? yes : intern({.op = Op::kDecide, .operands = {test, yes, no}});
}

std::vector<Fact> Graph::facts(NodeId condition) {
  std::set<NodeId> tests;
  std::set<NodeId> seen{kFalse, kTrue};
  for (std::vector<NodeId> pending{condition}; !pending.empty();) {
    const Node node = nodes_[pending.back()];
    const bool is_new = seen.insert(pending.back()).second;
    pending.pop_back();
    spend();
    if (!is_new) continue;
    // A test that decides the condition leads straight to 0 wherever it is made.
    if (node.operands[1] == kFalse || node.operands[2] == kFalse) tests.insert(node.operands[0]);
    pending.insert(pending.end(), {node.operands[1], node.operands[2]});
  }
  std::vector<Fact> facts;
  for (const NodeId test : tests) {
    const NodeId holds = intern({.op = Op::kDecide, .operands = {test, kTrue, kFalse}});
    if (implies(condition, holds)) facts.push_back({test, true});
    if (implies(condition, opposite(holds))) facts.push_back({test, false});
  }
  return facts;
}

NodeId Graph::assuming(NodeId condition, NodeId given) {
  if (condition <= kTrue || given <= kTrue) return condition;
  if (condition == given) return kTrue;
  if (const auto known = assumed_.find({condition, given}); known != assumed_.end())
    return known->second;
  const NodeId simpler = assume_anew(condition, given);
  return assumed_[{condition, given}] = simpler;
}

NodeId Graph::assume_anew(NodeId condition, NodeId given) {
  spend(4);
  const NodeId test = std::min(first_test(condition), first_test(given));
  const auto under = [&](bool outcome) {
    return assuming(branch(condition, test, outcome), branch(given, test, outcome));
  };
  if (branch(given, test, true) == kFalse) return under(false);
  if (branch(given, test, false) == kFalse) return under(true);
  if (first_test(condition) != test) {
    return assuming(condition, either(branch(given, test, true), branch(given, test, false)));
  }
  const NodeId yes = under(true);
  const NodeId no = under(false);
  return yes == no ? yes : intern({.op = Op::kDecide, .operands = {test, yes, no}});
}

}  // namespace reprise::ir
