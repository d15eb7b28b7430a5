#include "analysis/footprint/cell.h"

#include <algorithm>

#include "analysis/footprint/operations.h"

namespace reprise::expression {
namespace {

constexpr int kMaxVisits = 48;

}  // namespace

Cell::Cell(const LaunchShape& shape, uint64_t variables) {
  for (uint32_t axis = 0; axis < 3; ++axis) {
    const auto uses = [&](uint32_t variable) { return (variables >> (variable + axis) & 1) != 0; };
    if (uses(kThreadInBlock) || uses(kBlockInGrid)) {
      const Binding& thread = bind_to_new_dimension(kThreadInBlock + axis, shape.block[axis]);
      const Binding& block = bind_to_new_dimension(kBlockInGrid + axis, shape.grid[axis]);
      if (!uses(kThreadInGrid)) continue;
      Binding& both = bind_to_new_dimension(kThreadInGrid + axis, 1);
      for (size_t d = 0; d < kDimensions; ++d) {
        both.slopes[d] = block.slopes[d] * shape.block[axis] + thread.slopes[d];
      }
    } else if (uses(kThreadInGrid)) {
      bind_to_new_dimension(kThreadInGrid + axis, uint64_t{shape.grid[axis]} * shape.block[axis]);
    }
  }
}

std::optional<Form> Cell::value_of(uint32_t variable) const {
  for (const Binding& binding : std::span(bindings_.data(), binding_count_)) {
    if (binding.variable != variable) continue;
    Form form{binding.origin};
    std::copy(binding.slopes.begin(), binding.slopes.end(), form.slopes.begin());
    return form;
  }
  return std::nullopt;
}

size_t Cell::free_dimension() const {
  return std::find(space_.extents.begin(), space_.extents.end(), 1) - space_.extents.begin();
}

Cell::Binding& Cell::bind_to_new_dimension(uint32_t variable, uint64_t extent) {
  Binding& binding = bindings_[binding_count_++] = {variable, 0, {}};
  if (extent > 1) {
    const size_t dimension = free_dimension();
    binding.slopes[dimension] = 1;
    space_.extents[dimension] = extent;
  }
  return binding;
}

void Cell::resize(size_t dimension, uint64_t first, uint64_t extent) {
  space_.extents[dimension] = extent;
  for (Binding& binding : bindings()) {
    binding.origin += binding.slopes[dimension] * static_cast<int64_t>(first);
    if (extent == 1) binding.slopes[dimension] = 0;
  }
}

bool Cell::can_grant(const Wish& wish) const {
  if (wish.kind <= Wish::Kind::kCut) return wish.kind != Wish::Kind::kNone;
  return free_dimension() < kDimensions && binding_count_ < kMaxBindings;
}

void Cell::grant(const Wish& wish, std::vector<Cell>& others) {
  if (wish.kind >= Wish::Kind::kOpen) {
    bind_to_new_dimension(wish.target, wish.at);
    exact_ &= wish.kind == Wish::Kind::kOpen;
    return;
  }
  if (wish.kind == Wish::Kind::kBisect) ++guesses_;
  const uint64_t extent = space_.extents[wish.target];
  REPRISE_CHECK(wish.at > 0 && wish.at < extent);
  if (wish.kind == Wish::Kind::kFactor) {
    const size_t outer = free_dimension();
    for (Binding& binding : bindings()) {
      binding.slopes[outer] = binding.slopes[wish.target] * static_cast<int64_t>(wish.at);
    }
    resize(outer, 0, extent / wish.at);
  } else {
    others.emplace_back(*this).resize(wish.target, wish.at, extent - wish.at);
  }
  resize(wish.target, 0, wish.at);
}

CellEvaluator::CellEvaluator(std::span<const Node> nodes, const Scalars& scalars)
    : nodes_(nodes), scalars_(scalars), slots_(nodes.size()) {
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    uint64_t& variables = slots_[id].variables;
    if (node.op == Op::kThread || node.op == Op::kCounter) {
      variables = uint64_t{1} << std::min<int64_t>(node.value, 63);
    }
    for (const NodeId input : node.inputs()) variables |= slots_[input].variables;
  }
}

void CellEvaluator::start_cell(const Cell& cell) {
  cell_ = &cell;
  ++now_;
}

const Form& CellEvaluator::value(NodeId id) {
  Slot& slot = slots_[id];
  if (slot.computed_at < (slot.variables == 0 ? launch_started_at_ : now_)) {
    slot.form = compute(id);
    slot.computed_at = now_;
  }
  return slot.form;
}

void CellEvaluator::learn(NodeId id, Type type, Interval values) {
  const Space& space = cell_->space();
  Fact* const end = facts_.data() + fact_count_;
  Fact* const fact = std::find_if(
      facts_.data(), end, [&](const Fact& known) { return known.id == id && known.type == type; });
  const Interval known = fact != end ? fact->values : space.range(space.read_as(value(id), type));
  const Interval both{std::max(known.low, values.low), std::min(known.high, values.high)};
  if (values.holds(known) || both.low > both.high || fact == facts_.data() + facts_.size()) return;
  *fact = {id, type, both};
  if (fact == end) ++fact_count_;
}

void CellEvaluator::learn(const Node& test, bool outcome) {
  if (test.op != Op::kLess && (test.op != Op::kEqual || !outcome)) return;
  const Space& space = cell_->space();
  const NodeId lower = test.operands[outcome ? 0 : 1];
  const NodeId higher = test.operands[outcome ? 1 : 0];
  const Interval a = space.range(space.read_as(value(lower), test.type));
  const Interval b = space.range(space.read_as(value(higher), test.type));
  const bool equal = test.op == Op::kEqual;
  const int gap = outcome && !equal ? 1 : 0;
  learn(lower, test.type, {equal ? b.low : a.low, b.high - gap});
  learn(higher, test.type, {a.low + gap, equal ? a.high : b.high});
}

// Only the low bits of the result are right.
Form CellEvaluator::given_facts(NodeId id, uint8_t bits) {
  const Space& space = cell_->space();
  for (const Fact& fact : std::span(facts_.data(), fact_count_)) {
    if (fact.id != id) continue;
    if (fact.type.bits >= bits || Interval::of(fact.type).holds(space.range(value(id)))) {
      return Form::between(fact.values, {});
    }
  }
  const Node& node = nodes_[id];
  if (slots_[id].variables == 0 && value(id).constant()) return value(id);
  if (--visits_left_ < 0) return value(id);
  const auto operand = [&](size_t index) { return given_facts(node.operands[index], bits); };
  if (node.op == Op::kAdd) return (operand(0) + operand(1)).wrapped();
  if (node.op == Op::kMultiply) return space.multiply(operand(0), operand(1));
  if (node.op != Op::kExtend) return value(id);
  return space.read_as(given_facts(node.operands[0], node.type.bits), node.type);
}

Form CellEvaluator::value_given(NodeId id, NodeId guard) {
  fact_count_ = 0;
  while (nodes_[guard].op == Op::kDecide) {
    const auto [test, yes, no] = nodes_[guard].operands;
    const std::optional<Wide> known = value(test).constant();
    const bool outcome = known ? *known != 0 : value(no).constant() == 0;
    if (!known && !outcome && value(yes).constant() != 0) break;
    if (!known) learn(nodes_[test], outcome);
    guard = outcome ? yes : no;
  }
  visits_left_ = kMaxVisits;
  return fact_count_ == 0 ? value(id) : given_facts(id, 64);
}

Form CellEvaluator::compute(NodeId id) {
  const std::optional<Scalars::Id> scalar = scalars_.of(id);
  if (scalar && !scalars_[*scalar].undefined) return {scalars_[*scalar].bits};
  const Node& node = nodes_[id];
  const Space& space = cell_->space();
  const auto operand = [&](size_t index) -> const Form& { return value(node.operands[index]); };
  if (node.op == Op::kThread) return cell_->value_of(node.value).value();
  if (node.inputs().empty()) return Form::anything({});
  if (node.op >= Op::kCountBelow) return count(space, node, operand(0), operand(1), operand(2));
  switch (node.op) {
    case Op::kCounter:
      return counter(node);
    case Op::kExtend:
      return space.read_as(operand(0), node.type);
    case Op::kAdd:
      return (operand(0) + operand(1)).wrapped();
    case Op::kMultiply:
      return space.multiply(operand(0), operand(1));
    case Op::kSelect:
    case Op::kDecide:
      return select(node);
    default:
      return apply(space, node, operand(0), operand(1));
  }
}

// A counter gets its dimension only by a wish, so that guards are settled first: in threads that
// never enter the loop, its last value is nonsense.
Form CellEvaluator::counter(const Node& node) {
  const auto variable = static_cast<uint32_t>(node.value);
  if (const std::optional<Form> bound = cell_->value_of(variable)) return *bound;
  const Space& space = cell_->space();
  const Form last = space.read_as(value(node.operands[0]), Type{});
  const Wide highest = space.range(last).high;
  Wish wish = space.narrowing(last);
  if (wish.kind == Wish::Kind::kNone && highest < kMaxExtent) {
    wish = {last.constant() ? Wish::Kind::kOpen : Wish::Kind::kOpenLoosely, variable,
            static_cast<uint64_t>(highest) + 1};
  }
  return Form::between({0, highest}, wish);
}

Form CellEvaluator::select(const Node& node) {
  const Form& condition = value(node.operands[0]);
  if (const auto known = condition.constant()) return value(node.operands[*known != 0 ? 1 : 2]);
  return cell_->space().join(value(node.operands[1]), value(node.operands[2]),
                             cell_->space().narrowing(condition));
}

}  // namespace reprise::expression
