#include "analysis/summary/loop_bounds.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace reprise::ir {
namespace {

// With steps this small, a sum of them cannot wrap in as many iterations as any device will run.
constexpr int64_t kMaxStep = 1 << 16;

// What an iteration may add to a value.
struct Steps {
  int64_t unit = 0;  // Divides each.
  bool is_bounded = true;
  int64_t least = 0;
  int64_t most = 0;
};

// The left is below the right, or with a gap of 0 at most the right.
struct Order {
  NodeId left;
  NodeId right;
  int64_t gap;
  Type type;
};

class Bounder {
 public:
  Bounder(Graph& graph, Invariants& invariants, NodeId repeats)
      : graph_(graph), invariants_(invariants) {
    for (const auto [id, outcome] : graph.facts(repeats)) {
      const Node test = graph[id];
      if (test.op == Op::kEqual && !outcome && test.operands[1] == Graph::kFalse) {
        orders_.push_back({Graph::kFalse, test.operands[0], 1, {test.type.bits}});
      }
      if (test.op != Op::kLess) continue;
      orders_.push_back({test.operands[outcome ? 0 : 1], test.operands[outcome ? 1 : 0],
                         outcome ? 1 : 0, test.type});
    }
  }

  NodeId bound(const CarriedValue& value, NodeId k) {
    NodeId result = stepped(value, k).value_or(value.placeholder);
    const NodeId next = graph_.low_bits(value.next, value.bits);
    const NodeId initial = *value.initial;
    if (const auto type = halving_type(next, value)) {
      result = graph_.make(Op::kMin, *type, result,
                           graph_.make(Op::kMax, *type, initial, Graph::kFalse));
      result = graph_.make(Op::kMax, *type, result,
                           graph_.make(Op::kMin, *type, initial, Graph::kFalse));
    }
    for (const auto& [left, right, gap, type] : orders_) {
      if (type.bits != value.bits) continue;
      if (right == next && invariants_.holds(left)) {
        result = graph_.make(Op::kMax, type, result,
                             graph_.make(Op::kMin, type, initial, plus(left, gap)));
      }
      if ((left != next && left != value.placeholder) || !invariants_.holds(right)) continue;
      const NodeId highest = graph_.make(Op::kMax, type, initial, plus(right, -gap));
      if (left == next) result = graph_.make(Op::kMin, type, result, highest);
      result = keep_sign(value, type, highest, result);
    }
    return result;
  }

  // While `low` is below `high`, each iteration moves one of them to their middle, or just past it.
  void bound_bisection(const std::vector<CarriedValue>& values, Substitution& substitution) {
    for (const Order& order : orders_) {
      const auto becoming = [&](NodeId next) {
        return std::find_if(values.begin(), values.end(), [&](const CarriedValue& it) {
          return it.bits == order.type.bits && graph_.low_bits(it.next, it.bits) == next;
        });
      };
      const auto low = becoming(order.left);
      const auto high = becoming(order.right);
      if (low == values.end() || high == values.end() || order.type.bits < 32) continue;
      Bisection search{low->placeholder, high->placeholder, order.type};
      // Below 0, an unsigned end would wrap and the search go on.
      if (!moves_to_middle(search, order.left, search.low, 1) ||
          !moves_to_middle(search, order.right, search.high, order.type.is_signed != 0 ? -1 : 0)) {
        continue;
      }
      const Type plain{order.type.bits};
      const NodeId first = *low->initial;
      const NodeId last = *high->initial;
      const NodeId starts_in_order =
          order.gap == 1 ? graph_.less(plain, first, last) : graph_.at_most(plain, first, last);
      const NodeId is_safe = graph_.both(starts_in_order, is_small(plain, last, 2));
      const auto clamp = [&](NodeId id, NodeId highest) {
        const NodeId inside =
            graph_.make(Op::kMax, plain, graph_.make(Op::kMin, plain, id, highest), first);
        substitution[id] = graph_.select(is_safe, inside, id);
      };
      clamp(search.low, plus(last, -order.gap));
      clamp(search.high, last);
      for (const NodeId middle : search.middles) clamp(middle, plus(last, -order.gap));
    }
  }

 private:
  struct Bisection {
    NodeId low;
    NodeId high;
    Type type;
    std::vector<NodeId> middles;
  };

  NodeId plus(NodeId id, int64_t addend) { return graph_.add(id, graph_.constant(addend)); }

  // Whether it is not negative, and would not be if multiplied by the factor.
  NodeId is_small(Type type, NodeId id, int64_t factor) {
    return graph_.less({type.bits}, id, graph_.constant((int64_t{1} << (type.bits - 2)) / factor));
  }

  // A value that is multiplied keeps its sign as long as it is small.
  NodeId keep_sign(const CarriedValue& value, Type type, NodeId highest, NodeId result) {
    const Node next = graph_[graph_.low_bits(value.next, value.bits)];
    const bool multiplies = next.op == Op::kMultiply && next.operands[0] == value.placeholder;
    const int64_t factor = multiplies ? graph_.constant_of(next.operands[1]).value_or(0) : 0;
    if (type.is_signed == 0 || factor < 1) return result;
    const NodeId is_safe =
        graph_.both(is_small(type, *value.initial, factor), is_small(type, highest, factor));
    return graph_.select(is_safe, graph_.make(Op::kMax, type, result, *value.initial), result);
  }

  // The number that is divided by a positive constant, rounding down or to zero.
  std::optional<NodeId> dividend(const Node& node, uint8_t bits) {
    const bool divides = (node.op == Op::kShiftRight || node.op == Op::kDivide) &&
                         node.type.bits == bits && graph_.constant_of(node.operands[1]) > 0;
    if (!divides) return std::nullopt;
    const Node sum = graph_[node.operands[0]];
    if (node.op == Op::kDivide || node.type.is_signed == 0 || sum.op != Op::kAdd)
      return node.operands[0];
    // A signed half is rounded to zero by first adding the sign bit.
    for (const int side : {0, 1}) {
      const Node sign = graph_[sum.operands[side]];
      if (sign.op == Op::kShiftRight && sign.type == Type{bits} &&
          sign.operands[0] == sum.operands[1 - side] &&
          graph_.constant_of(sign.operands[1]) == bits - 1) {
        return sign.operands[0];
      }
    }
    return node.operands[0];
  }

  // The type in which the value comes closer to 0, if it is only ever divided or left alone.
  std::optional<Type> halving_type(NodeId next, const CarriedValue& value) {
    std::optional<Type> type;
    std::set<NodeId> seen{value.placeholder};
    for (std::vector<NodeId> pending{next}; !pending.empty();) {
      const NodeId id = graph_.low_bits(pending.back(), value.bits);
      pending.pop_back();
      graph_.spend();
      if (!seen.insert(id).second) continue;
      const Node node = graph_[id];
      if (node.op == Op::kSelect) {
        pending.insert(pending.end(), {node.operands[1], node.operands[2]});
        continue;
      }
      const auto whole = dividend(node, value.bits);
      if (!whole || type.value_or(node.type) != node.type) return std::nullopt;
      type = node.type;
      pending.push_back(*whole);
    }
    return type;
  }

  bool is_half_of(NodeId id, NodeId whole, uint8_t bits) {
    const Node node = graph_[id];
    return dividend(node, bits) == whole &&
           graph_.constant_of(node.operands[1]) == (node.op == Op::kDivide ? 2 : 1);
  }

  bool is_middle(const Bisection& search, NodeId id) {
    if (is_half_of(id, graph_.add(search.low, search.high), search.type.bits)) return true;
    const Node sum = graph_[id];
    if (sum.op != Op::kAdd || (sum.operands[0] != search.low && sum.operands[1] != search.low))
      return false;
    return is_half_of(sum.operands[sum.operands[0] == search.low ? 1 : 0],
                      graph_.subtract(search.high, search.low), search.type.bits);
  }

  bool moves_to_middle(Bisection& search, NodeId next, NodeId end, int64_t beyond) {
    graph_.spend();
    if (next == end) return true;
    const Node node = graph_[next];
    if (node.op == Op::kSelect) {
      return moves_to_middle(search, node.operands[1], end, beyond) &&
             moves_to_middle(search, node.operands[2], end, beyond);
    }
    const bool passes = node.op == Op::kAdd && graph_.constant_of(node.operands[1]) == beyond;
    search.middles.push_back(passes ? node.operands[0] : next);
    return is_middle(search, search.middles.back());
  }

  // What a term may be. The placeholder counts as 0.
  Steps term(NodeId id) {
    graph_.spend();
    const Node node = graph_[id];
    if (node.op == Op::kConstant && node.value >= -kMaxStep && node.value <= kMaxStep) {
      return {std::abs(node.value), true, node.value, node.value};
    }
    if (node.op == Op::kDecide) return {1, true, 0, 1};
    if (node.op == Op::kSelect) return either(term(node.operands[1]), term(node.operands[2]));
    if (node.op != Op::kMultiply) return {1, false};
    const Steps factor =
        graph_.constant_of(node.operands[1]) ? term(node.operands[1]) : Steps{1, false};
    return {factor.unit, false};
  }

  static Steps either(const Steps& a, const Steps& b) {
    return {std::gcd(a.unit, b.unit), a.is_bounded && b.is_bounded, std::min(a.least, b.least),
            std::max(a.most, b.most)};
  }

  // If the node is the placeholder plus something. Sums of selects share their parts.
  std::optional<Steps> steps(NodeId id, NodeId placeholder) {
    if (id == placeholder) return Steps{};
    const Node node = graph_[id];
    if (id < placeholder || (node.op != Op::kSelect && node.op != Op::kAdd)) return std::nullopt;
    if (const auto known = steps_.find({id, placeholder}); known != steps_.end())
      return known->second;
    graph_.spend();
    std::optional<Steps> result;
    if (node.op == Op::kSelect) {
      const auto yes = steps(node.operands[1], placeholder);
      const auto no = yes ? steps(node.operands[2], placeholder) : std::nullopt;
      if (no) result = either(*yes, *no);
    }
    for (int side = 0; node.op == Op::kAdd && side < 2 && !result; ++side) {
      const auto a = steps(node.operands[side], placeholder);
      if (!a) continue;
      const Steps b = term(node.operands[1 - side]);
      result = {std::gcd(a->unit, b.unit), a->is_bounded && b.is_bounded, a->least + b.least,
                a->most + b.most};
    }
    return steps_[{id, placeholder}] = result;
  }

  // As its initial value plus a number of units, which keeps a pointer with its base.
  std::optional<NodeId> stepped(const CarriedValue& value, NodeId k) {
    const auto found = steps(graph_.low_bits(value.next, value.bits), value.placeholder);
    if (!found || found->unit == 0 || value.bits == 1) return std::nullopt;
    const int64_t spread = (found->most - found->least) / found->unit;
    const bool is_bounded = found->is_bounded && spread <= kMaxStep;
    if (!is_bounded && value.bits < 64) return std::nullopt;
    NodeId units = graph_.opaque({Origin::kCarried, {value.placeholder}});
    if (is_bounded) {
      units =
          graph_.add(graph_.multiply(k, graph_.constant(found->least / found->unit)),
                     graph_.make(Op::kMin, {}, units, graph_.multiply(k, graph_.constant(spread))));
    }
    return graph_.add(*value.initial, graph_.multiply(units, graph_.constant(found->unit)));
  }

  Graph& graph_;
  Invariants& invariants_;
  std::vector<Order> orders_;  // That hold when the loop repeats.
  std::map<std::pair<NodeId, NodeId>, std::optional<Steps>> steps_;
};

}  // namespace

bool Invariants::holds(NodeId id) {
  if (id < first_node_) return true;
  if (const auto known = known_.find(id); known != known_.end()) return known->second;
  const Node node = graph_[id];
  return known_[id] = node.op != Op::kOpaque && node.op != Op::kCounter &&
                      std::all_of(node.inputs().begin(), node.inputs().end(),
                                  [&](NodeId input) { return holds(input); });
}

Substitution bound_carried_values(Graph& graph, Invariants& invariants,
                                  const std::vector<CarriedValue>& values, NodeId repeats,
                                  NodeId k) {
  Substitution substitution;
  if (values.empty()) return substitution;
  Bounder bounder(graph, invariants, repeats);
  for (const CarriedValue& value : values)
    substitution[value.placeholder] = bounder.bound(value, k);
  bounder.bound_bisection(values, substitution);
  return substitution;
}

}  // namespace reprise::ir
