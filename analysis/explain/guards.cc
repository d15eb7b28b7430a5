#include "analysis/explain/guards.h"

#include <fmt/core.h>

#include <bit>
#include <set>

namespace reprise::explain {
namespace {

constexpr int kMaxTextDepth = 4;

// Null for an operation that has no short form.
const char* symbol_of(Op op) {
  static const std::map<Op, const char*> kSymbols{
      {Op::kAdd, "+"}, {Op::kMultiply, "*"}, {Op::kDivide, "/"}, {Op::kRemainder, "%"},
      {Op::kAnd, "&"}, {Op::kOr, "|"},       {Op::kXor, "^"}};
  return kSymbols.contains(op) ? kSymbols.at(op) : nullptr;
}

std::string float_text(int64_t bits, uint8_t width) {
  if (width == 64) return fmt::format("{}", std::bit_cast<double>(bits));
  return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)));
}

}  // namespace

Guards::Guards(const std::vector<Node>& nodes) : nodes_(nodes) {
  for (const Node& node : nodes) {
    bool obscure = node.op == Op::kOpaque;
    bool varies = obscure || node.op == Op::kThread || node.op == Op::kCounter;
    for (const NodeId input : node.inputs()) {
      varies |= varies_[input];
      obscure |= obscure_[input];
    }
    varies_.push_back(varies);
    obscure_.push_back(obscure);
  }
}

bool Guards::can_be(bool wanted, NodeId guard, const Outcomes& given, Budget& budget) const {
  std::set<NodeId> seen;
  for (std::vector<NodeId> pending{guard}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    budget.spend();
    const Node& node = nodes_[id];
    if (node.op != Op::kDecide) {
      if (node.op != Op::kConstant || (node.value != 0) == wanted) return true;
      continue;
    }
    const auto known = given.find(node.operands[0]);
    if (known == given.end() || known->second) pending.push_back(node.operands[1]);
    if (known == given.end() || !known->second) pending.push_back(node.operands[2]);
  }
  return false;
}

std::optional<Outcomes> Guards::needs(NodeId guard, const Outcomes& given, Budget& budget) const {
  std::map<NodeId, std::optional<Outcomes>> memo;
  const auto visit = [&](const auto& self, NodeId id) -> std::optional<Outcomes> {
    const Node& node = nodes_[id];
    if (node.op == Op::kConstant && node.value == 0) return std::nullopt;
    if (node.op != Op::kDecide) return Outcomes();
    if (memo.contains(id)) return memo[id];
    const NodeId test = node.operands[0];
    std::optional<Outcomes> common;
    for (const bool outcome : {true, false}) {
      if (given.contains(test) && given.at(test) != outcome) continue;
      std::optional<Outcomes> branch = self(self, node.operands[outcome ? 1 : 2]);
      if (!branch) continue;
      (*branch)[test] = outcome;
      budget.spend(1 + std::ssize(*branch) / 8);
      if (common) {
        std::erase_if(*branch, [&](const auto& need) {
          return !common->contains(need.first) || common->at(need.first) != need.second;
        });
      }
      common = std::move(branch);
    }
    return memo[id] = common;
  };
  return visit(visit, guard);
}

NodeId Guards::open_test(NodeId guard, const Outcomes& given) const {
  while (nodes_[guard].op == Op::kDecide) {
    const Node& node = nodes_[guard];
    if (!given.contains(node.operands[0])) return node.operands[0];
    guard = node.operands[given.at(node.operands[0]) ? 1 : 2];
  }
  throw TooHard{};
}

std::string Guards::operand_text(NodeId id, const ArgumentNames& names, int depth) const {
  const Node& node = nodes_[id];
  if (node.op == Op::kConstant) return std::to_string(node.value);
  if (node.op == Op::kArgument) return names.at(node.value);
  if (node.op == Op::kShape) return shape_name(node.value);
  if (node.op == Op::kExtend && nodes_[node.operands[0]].op == Op::kArgument &&
      nodes_[node.operands[0]].type.bits <= node.type.bits) {
    return operand_text(node.operands[0], names, depth);
  }
  const char* symbol = symbol_of(node.op);
  if (symbol == nullptr || depth == kMaxTextDepth) throw TooHard{};
  return fmt::format("({} {} {})", operand_text(node.operands[0], names, depth + 1), symbol,
                     operand_text(node.operands[1], names, depth + 1));
}

std::string Guards::text(NodeId test, bool outcome, const ArgumentNames& names) const try {
  const Node& node = nodes_[test];
  if (node.op == Op::kExtend && node.type.bits == 1) {
    return fmt::format("({} & 1) {} 0", operand_text(node.operands[0], names, 1),
                       outcome ? "!=" : "==");
  }
  const bool is_float = node.op == Op::kFloatLess || node.op == Op::kFloatEqual;
  const bool is_equality = node.op == Op::kEqual || node.op == Op::kFloatEqual;
  if (!is_float && !is_equality && node.op != Op::kLess) return {};
  const auto side = [&](NodeId id) {
    const Node& operand = nodes_[id];
    if (is_float && operand.op == Op::kConstant) return float_text(operand.value, node.type.bits);
    if (is_float && operand.inputs().size() > 1) throw TooHard{};
    // Compilers test both ends of a range at once by letting a difference wrap.
    const bool may_wrap = node.op == Op::kLess && node.type.is_signed == 0 &&
                          (operand.inputs().size() > 1 || operand.value < 0);
    const std::string plain = operand_text(id, names, 0);
    return may_wrap ? fmt::format("uint{}_t({})", node.type.bits, plain) : plain;
  };
  const bool swapped = nodes_[node.operands[0]].op == Op::kConstant;
  const std::string left = side(node.operands[swapped ? 1 : 0]);
  const std::string right = side(node.operands[swapped ? 0 : 1]);
  if (is_equality) return fmt::format("{} {} {}", left, outcome ? "==" : "!=", right);
  if (!outcome) return fmt::format("{} {} {}", left, swapped ? "<=" : ">=", right);
  return fmt::format("{} {} {}", left, swapped ? ">" : "<", right);
} catch (const TooHard&) {
  return {};
}

}  // namespace reprise::explain
