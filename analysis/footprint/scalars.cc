#include "analysis/footprint/scalars.h"

#include <algorithm>

#include "analysis/footprint/form.h"

namespace reprise::expression {
namespace {

using Value = Scalars::Value;

constexpr Value kUndefined{0, true};

Wide number(int64_t bits, Type type) {
  const int64_t value = extend(bits, type);
  return type.is_signed != 0 ? Wide{value} : Wide{static_cast<uint64_t>(value)};
}

Value low_bits(Wide value) { return {static_cast<int64_t>(value)}; }

// Rounds towards zero. The magnitudes fit 64 bits, where division is much quicker.
Wide quotient(Wide value, Wide divisor) {
  const Wide whole = static_cast<uint64_t>(magnitude(value)) / static_cast<uint64_t>(divisor);
  return value < 0 ? -whole : whole;
}

Value count_upwards(Wide start, Wide step, Wide end, Wide limit) {
  if (end <= start) return {};
  if (step <= 0 || end - 1 + step > limit) return kUndefined;
  return low_bits(quotient(end - start - 1, step) + 1);
}

Value count(const Node& node, int64_t start, int64_t step, int64_t bound) {
  const Type moving{static_cast<uint8_t>(magnitude(node.value)), node.value < 0};
  const Wide stride = number(step, {moving.bits, 1});
  if (stride == 0) return kUndefined;
  if (node.op == Op::kCountUnequal) {
    const Wide distance = (Wide{bound} - start) * (stride < 0 ? -1 : 1);
    const Wide ahead = number(static_cast<int64_t>(distance), Type{moving.bits});
    const Wide steps = quotient(ahead, magnitude(stride));
    const bool arrives = moving.bits == node.type.bits && steps * magnitude(stride) == ahead;
    return arrives ? low_bits(steps) : kUndefined;
  }
  const Wide low = std::max(Interval::of(moving).low, Interval::of(node.type).low);
  const Wide high = std::min(Interval::of(moving).high, Interval::of(node.type).high);
  const Wide first = number(start, moving);
  const Wide end = number(bound, node.type);
  if (first < low || first > high) return kUndefined;
  if (node.op == Op::kCountBelow || node.op == Op::kCountAtMost) {
    return count_upwards(first, stride, end + (node.op == Op::kCountAtMost ? 1 : 0), high);
  }
  return count_upwards(-first, -stride, (node.op == Op::kCountAtLeast ? 1 : 0) - end, -low);
}

Value divide(const Node& node, int64_t left, int64_t right) {
  const Wide value = number(left, node.type);
  const Wide divisor = number(right, node.type);
  if (divisor <= 0) return kUndefined;
  const Wide whole = quotient(value, divisor);
  return low_bits(node.op == Op::kDivide ? whole : value - whole * divisor);
}

Value shift(const Node& node, int64_t bits, int64_t amount) {
  const uint32_t places = std::min<uint32_t>(amount, node.type.bits);
  return low_bits(node.op == Op::kShiftLeft ? Wide{bits} << places
                                            : number(bits, node.type) >> places);
}

[[gnu::always_inline]] inline Value operate(const Node& node, int64_t a, int64_t b, int64_t c) {
  const Type type = node.type;
  switch (node.op) {
    case Op::kExtend:
      return {extend(a, type)};
    case Op::kAdd:
      return low_bits(Wide{a} + b);
    case Op::kMultiply:
      return low_bits(Wide{a} * b);
    case Op::kDivide:
    case Op::kRemainder:
      return divide(node, a, b);
    case Op::kMin:
      return low_bits(std::min(number(a, type), number(b, type)));
    case Op::kMax:
      return low_bits(std::max(number(a, type), number(b, type)));
    case Op::kAnd:
      return {extend(a & b, Type{type.bits})};
    case Op::kOr:
      return {extend(a | b, Type{type.bits})};
    case Op::kXor:
      return {extend(a ^ b, Type{type.bits})};
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return shift(node, a, b);
    case Op::kLess:
      return {number(a, type) < number(b, type)};
    case Op::kEqual:
      return {extend(a ^ b, type) == 0};
    case Op::kFloatLess:
    case Op::kFloatEqual:
      return compare_floats(node, a, b);
    case Op::kCountBelow:
    case Op::kCountAtMost:
    case Op::kCountAbove:
    case Op::kCountAtLeast:
    case Op::kCountUnequal:
      return count(node, a, b, c);
    default:
      return kUndefined;
  }
}

[[gnu::always_inline]] inline Value compute(const Node& node, const Value* values) {
  const Value a = values[node.operands[0]];
  if (node.op == Op::kSelect || node.op == Op::kDecide) {
    return a.undefined ? a : values[node.operands[a.bits != 0 ? 1 : 2]];
  }
  const Value b = values[node.operands[1]];
  const Value c = values[node.operands[2]];
  Value result = operate(node, a.bits, b.bits, c.bits);
  result.undefined |= a.undefined | b.undefined | c.undefined;
  return result;
}

}  // namespace

Value value_of(const Node& node, const std::array<Value, 3>& operands) {
  return compute({node.op, node.type, node.depth, {0, 1, 2}, node.value}, operands.data());
}

// In integers, since the application may have changed how its processor treats floats.
Value compare_floats(const Node& node, int64_t left, int64_t right) {
  if (node.type.bits != 32 && node.type.bits != 64) return kUndefined;
  const int fraction_bits = node.type.bits == 32 ? 23 : 52;
  const auto all = static_cast<int64_t>((uint64_t{1} << (node.type.bits - 1)) - 1);
  const int64_t infinity = all >> fraction_bits << fraction_bits;
  std::array ranks{left, right};
  for (int64_t& rank : ranks) {
    const int64_t size = rank & all;
    if (size > infinity) return {};
    if (size != 0 && size >> fraction_bits == 0) return kUndefined;
    rank = extend(rank, {node.type.bits, 1}) < 0 ? -size : size;
  }
  return {node.op == Op::kFloatLess ? ranks[0] < ranks[1] : ranks[0] == ranks[1]};
}

Scalars::Scalars(std::span<const Node> nodes) {
  REPRISE_CHECK(constant(0) == kZero && constant(1) == kOne);
  for (Node node : nodes) {
    bool shared = node.op != Op::kThread && node.op != Op::kOpaque && node.op != Op::kCounter;
    for (NodeId& operand : std::span(node.operands, operand_count(node.op))) {
      shared &= of_nodes_[operand].has_value();
      operand = of_nodes_[operand].value_or(kZero);
    }
    of_nodes_.push_back(shared ? std::optional(make(node)) : std::nullopt);
  }
}

Scalars::Id Scalars::make(Node node) {
  const size_t count = operand_count(node.op);
  std::fill(node.operands + count, std::end(node.operands), kZero);
  const auto [a, b, c] = node.operands;
  if (count > 0 && is_constant_[a] && is_constant_[b] && is_constant_[c]) {
    const Value folded = compute(node, values_.data());
    if (!folded.undefined) return constant(folded.bits);
  }
  if (const auto same = simplify(node)) return *same;
  if (node.op == Op::kConstant) node.type = {};
  const auto [entry, is_new] = known_.emplace(
      Key{node.op, node.type.bits, node.type.is_signed, a, b, c, node.value}, values_.size());
  if (is_new) {
    is_constant_.push_back(node.op == Op::kConstant);
    values_.push_back({node.value});
    definitions_.push_back(node);
    stages_.push_back(count == 0 ? 0 : std::max({stages_[a], stages_[b], stages_[c]}));
    if (node.op != Op::kConstant) {
      (count == 0 ? sources_ : programs_[stages_.back()].steps).push_back({node, entry->second});
    }
  }
  return entry->second;
}

// An earlier scalar that the node is equal to, or one that takes fewer steps.
std::optional<Scalars::Id> Scalars::simplify(const Node& node) {
  const auto [a, b, c] = node.operands;
  const Node inner = definitions_.empty() ? Node{} : definitions_[a];
  const bool is_condition = inner.op == Op::kLess || inner.op == Op::kEqual;
  if (node.op == Op::kDecide && b == kOne && c == kZero && is_condition) return a;
  if (node.op == Op::kExtend && inner.op == Op::kArgument && node.type == Type{inner.type.bits, 1})
    return a;
  if (node.op != Op::kAdd && node.op != Op::kMultiply) return std::nullopt;
  if (is_constant_[a] != is_constant_[b] ? is_constant_[a] : a > b)
    return make({.op = node.op, .operands = {b, a}});
  if (b == (node.op == Op::kAdd ? kZero : kOne)) return a;
  if (inner.op != node.op || !is_constant_[b] || !is_constant_[inner.operands[1]])
    return std::nullopt;
  const Id both = make({.op = node.op, .operands = {inner.operands[1], b}});
  return make({.op = node.op, .operands = {inner.operands[0], both}});
}

void Scalars::prune(std::vector<bool> needed) {
  for (Id id = needed.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const Id input : definitions_[id].inputs()) needed[input] = true;
  }
  const auto is_idle = [&](const Step& step) { return !needed[step.result]; };
  std::ranges::copy_if(programs_.front().steps, std::back_inserter(rest_), is_idle);
  for (Program& program : programs_) std::erase_if(program.steps, is_idle);
  known_.clear();
  definitions_ = {};
}

void Scalars::evaluate_rest() {
  for (const auto& [node, result] : rest_) values_[result] = compute(node, values_.data());
}

Scalars::Id Scalars::add_stage() {
  is_constant_.push_back(false);
  stages_.push_back(programs_.size());
  programs_.push_back({static_cast<Id>(values_.size())});
  values_.emplace_back();
  definitions_.push_back({Op::kOpaque});
  return programs_.back().input;
}

Scalars::Id Scalars::add(Id left, Id right) {
  if (left > right) std::swap(left, right);
  return left == kZero ? right : make({.op = Op::kAdd, .operands = {left, right}});
}

Scalars::Id Scalars::multiply(Id left, Id right) {
  if (left > right) std::swap(left, right);
  if (left <= kOne) return left == kOne ? right : kZero;
  return make({.op = Op::kMultiply, .operands = {left, right}});
}

void Scalars::evaluate(const LaunchShape& shape, ByteView arguments) {
  for (const auto& [node, result] : sources_) {
    if (node.op == Op::kArgument) {
      const uint64_t bits = read_argument(arguments, node.value, node.type.bits / 8);
      values_[result].bits = extend(static_cast<int64_t>(bits), {node.type.bits, 1});
    } else {
      values_[result].bits =
          node.value < kGridSize ? shape.block[node.value] : shape.grid[node.value - kGridSize];
    }
  }
  enter(0, {});
}

void Scalars::enter(Stage stage, Value input) {
  Value* const values = values_.data();
  const Program& program = programs_[stage];
  values[program.input] = input;
  for (const auto& [node, result] : program.steps) {
    // Most are sums and products, which need no branch to be told apart.
    if (node.op == Op::kAdd || node.op == Op::kMultiply) {
      const Value& a = values[node.operands[0]];
      const Value& b = values[node.operands[1]];
      const uint64_t sum = static_cast<uint64_t>(a.bits) + b.bits;
      const uint64_t product = static_cast<uint64_t>(a.bits) * b.bits;
      const uint64_t mask = -uint64_t{node.op == Op::kAdd};
      values[result] = {static_cast<int64_t>((sum & mask) | (product & ~mask)),
                        (a.undefined | b.undefined) != 0};
    } else {
      values[result] = compute(node, values);
    }
  }
}

}  // namespace reprise::expression
