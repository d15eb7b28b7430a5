#include "analysis/summary/induction.h"

#include <algorithm>
#include <set>

#include "analysis/summary/loop_bounds.h"
#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

// start + x * step, where neither changes in the loop.
struct Line {
  NodeId start;
  NodeId step;
};

class Solver {
 public:
  Solver(Graph& graph, NodeId first_node) : graph_(graph), invariants_(graph, first_node) {}

  // The node as a line in `x`, modulo 2^bits.
  std::optional<Line> line(NodeId id, NodeId x, uint8_t bits) {
    graph_.spend();
    if (id == x) return Line{Graph::kFalse, Graph::kTrue};
    if (is_invariant(id)) return Line{id, Graph::kFalse};
    const Node node = graph_[id];
    if (node.op == Op::kExtend && node.type.bits >= bits) return line(node.operands[0], x, bits);
    const bool selects = node.op == Op::kSelect && is_invariant(node.operands[0]);
    if (node.op != Op::kAdd && node.op != Op::kMultiply && !selects) return std::nullopt;
    const auto a = line(node.operands[selects ? 1 : 0], x, bits);
    const auto b = a ? line(node.operands[selects ? 2 : 1], x, bits) : std::nullopt;
    if (!b) return std::nullopt;
    if (selects) {
      return Line{graph_.select(node.operands[0], a->start, b->start),
                  graph_.select(node.operands[0], a->step, b->step)};
    }
    if (node.op == Op::kAdd)
      return Line{graph_.add(a->start, b->start), graph_.add(a->step, b->step)};
    if (a->step != Graph::kFalse && b->step != Graph::kFalse) return std::nullopt;
    return Line{graph_.multiply(a->start, b->start),
                graph_.add(graph_.multiply(a->step, b->start), graph_.multiply(a->start, b->step))};
  }

  // The number of the last iteration, from 0, given the condition for another after iteration `k`.
  NodeId last_iteration(NodeId repeats, NodeId k) {
    std::optional<NodeId> last;
    const auto at_most = [&](NodeId bound) {
      last = last ? graph_.make({Op::kMin, Type{}, 0, {*last, bound}}) : bound;
    };
    NodeId counted = Graph::kTrue;
    for (const auto [test, outcome] : graph_.facts(repeats)) {
      if (const auto bound = count_while(graph_[test], outcome, k)) {
        at_most(*bound);
        counted = graph_.both(counted,
                              outcome ? graph_.truth(test) : graph_.opposite(graph_.truth(test)));
      }
    }
    if (repeats == Graph::kFalse) return graph_.constant(0);
    if (!last || counted != repeats) at_most(graph_.opaque({Origin::kCarried, {}, {repeats}}));
    return *last;
  }

  Invariants& invariants() { return invariants_; }

 private:
  bool is_invariant(NodeId id) { return invariants_.holds(id); }

  // The first iteration in which the test does not have this outcome.
  std::optional<NodeId> count_while(const Node& test, bool outcome, NodeId k) {
    if (test.op != Op::kLess && (test.op != Op::kEqual || outcome)) return std::nullopt;
    const bool left_moves = is_invariant(test.operands[1]);
    const NodeId bound = test.operands[left_moves ? 1 : 0];
    const NodeId moving = test.operands[left_moves ? 0 : 1];
    const Type type = graph_[moving].op == Op::kExtend ? graph_[moving].type : test.type;
    const auto path = line(moving, k, type.bits);
    if (!path || !is_invariant(bound) || type.bits > test.type.bits) return std::nullopt;
    // Data that only says whether to go on is no bound, and must not make the counter an index.
    if (path->step == Graph::kFalse && (graph_.is_vague(moving) || graph_.is_vague(bound)))
      return std::nullopt;
    Op op = left_moves ? Op::kCountBelow : Op::kCountAbove;
    if (!outcome) op = left_moves ? Op::kCountAtLeast : Op::kCountAtMost;
    if (test.op == Op::kEqual) op = Op::kCountUnequal;
    return graph_.make({op,
                        test.type,
                        0,
                        {path->start, path->step, bound},
                        type.is_signed != 0 ? -type.bits : type.bits});
  }

  Graph& graph_;
  Invariants invariants_;
};

// The carried values that are known in each iteration.
class ClosedForms {
 public:
  ClosedForms(Graph& graph, Solver& solver, const std::vector<CarriedValue>& carried)
      : graph_(graph), given_inductions_(solver.invariants().afresh()) {
    for (const CarriedValue& value : carried) {
      if (!value.initial) continue;
      // A wide register may hold a narrow number.
      const Node next = graph[value.next];
      const bool is_extended = next.op == Op::kExtend && next.type.bits < value.bits;
      const auto update =
          solver.line(value.next, value.placeholder, is_extended ? next.type.bits : value.bits);
      if (!update || update->step != Graph::kTrue) continue;
      inductions_.push_back({&value, update->start, is_extended ? next.type : Type{}});
    }
    Substitution before_the_first = in_iteration(graph.constant(-1), false);
    for (const Induction& it : inductions_) given_inductions_.add(it.value->placeholder);
    for (const CarriedValue& value : carried) {
      if (!value.initial || is_induction(value)) continue;
      if (!knows(value.next)) continue;
      const NodeId before = graph.substitute(value.next, before_the_first);
      followers_.push_back({&value, are_equal(graph, before, *value.initial, value.bits)});
    }
  }

  // Whether it depends on nothing that changes but inductions.
  bool knows(NodeId id) { return given_inductions_.holds(id); }

  Substitution in_iteration(NodeId k, bool with_followers = true) {
    Substitution substitution;
    for (const auto& [value, step, type] : inductions_) {
      const NodeId initial = *value->initial;
      NodeId sum = graph_.add(initial, graph_.multiply(k, step));
      if (type.bits < 64) {
        sum = graph_.make(Op::kExtend, type, sum);
        if (graph_.make(Op::kExtend, type, initial) != initial) sum = unless_first(k, initial, sum);
      }
      substitution[value->placeholder] = sum;
    }
    if (!with_followers || followers_.empty()) return substitution;
    Substitution before = in_iteration(graph_.add(k, graph_.constant(-1)), false);
    for (const auto& [value, starts_in_step] : followers_) {
      const NodeId left = graph_.substitute(value->next, before);
      substitution[value->placeholder] =
          starts_in_step ? left : unless_first(k, *value->initial, left);
    }
    return substitution;
  }

 private:
  struct Induction {
    const CarriedValue* value;
    NodeId step;
    Type type;
  };
  // What the iteration before computed from inductions alone.
  struct Follower {
    const CarriedValue* value;
    bool starts_in_step;
  };

  [[nodiscard]] bool is_induction(const CarriedValue& value) const {
    return std::any_of(inductions_.begin(), inductions_.end(),
                       [&](const Induction& it) { return it.value == &value; });
  }

  NodeId unless_first(NodeId k, NodeId first, NodeId later) {
    return graph_.select(graph_.less({}, graph_.constant(0), k), later, first);
  }

  Graph& graph_;
  Invariants given_inductions_;
  std::vector<Induction> inductions_;
  std::vector<Follower> followers_;
};

// Bounds a value that each iteration either keeps or replaces with something bounded, as in a
// search for the index of the greatest element, or a swap of two pointers.
class Replacements {
 public:
  Replacements(Graph& graph, Solver& solver, ClosedForms& forms,
               const std::vector<CarriedValue>& unsolved)
      : graph_(graph), forms_(forms), invariants_(solver.invariants()) {
    for (const CarriedValue& value : unsolved) unsolved_[value.placeholder] = &value;
  }

  // One of the values that it can have had by iteration `k`, with no telling which.
  std::optional<NodeId> any_of(const CarriedValue& value, NodeId k) {
    std::set<NodeId> seen;
    std::vector<NodeId> initials;
    std::vector<NodeId> later;
    for (std::vector<NodeId> pending{value.placeholder}; !pending.empty();) {
      const NodeId id = graph_.low_bits(pending.back(), value.bits);
      pending.pop_back();
      graph_.spend();
      if (!seen.insert(id).second) continue;
      const Node node = graph_[id];
      if (const auto it = unsolved_.find(id);
          it != unsolved_.end() && it->second->bits == value.bits) {
        initials.push_back(*it->second->initial);
        pending.push_back(it->second->next);
      } else if (node.op == Op::kSelect && !forms_.knows(id)) {
        pending.insert(pending.end(), {node.operands[1], node.operands[2]});
      } else if (forms_.knows(id) || limit_of(node)) {
        later.push_back(id);
      } else {
        return std::nullopt;
      }
      if (initials.size() + later.size() > kMaxReplacements) return std::nullopt;
    }
    return choose_blindly(value, initials, later, k);
  }

 private:
  static constexpr size_t kMaxReplacements = 10;

  // The operand that bounds the node whatever the other is.
  std::optional<NodeId> limit_of(const Node& node) {
    const bool is_symmetric = node.op == Op::kAnd || node.op == Op::kMin;
    if (is_symmetric && invariants_.holds(node.operands[0])) return node.operands[0];
    if ((is_symmetric || node.op == Op::kRemainder) && invariants_.holds(node.operands[1]))
      return node.operands[1];
    return std::nullopt;
  }

  NodeId choose_blindly(const CarriedValue& value, std::vector<NodeId> choices,
                        const std::vector<NodeId>& later, NodeId k) {
    const auto unknown = [&] { return graph_.opaque({Origin::kCarried, {}, {value.placeholder}}); };
    const NodeId finished =
        graph_.subtract(graph_.make(Op::kMax, {}, k, Graph::kTrue), Graph::kTrue);
    Substitution earlier = forms_.in_iteration(graph_.make(Op::kMin, {}, unknown(), finished));
    for (const NodeId id : later) {
      const Node node = graph_[id];
      choices.push_back(forms_.knows(id)
                            ? graph_.substitute(id, earlier)
                            : graph_.make(node.op, node.type,
                                          graph_.opaque({Origin::kCarried, {value.placeholder}}),
                                          *limit_of(node)));
    }
    NodeId result = choices[0];
    for (const NodeId choice : std::span(choices).subspan(1))
      result = graph_.select(graph_.truth(unknown()), choice, result);
    return result;
  }

  Graph& graph_;
  ClosedForms& forms_;
  Invariants& invariants_;
  std::map<NodeId, const CarriedValue*> unsolved_;  // By placeholder.
};

}  // namespace

LoopSolution solve_loop(Graph& graph, NodeId first_node, const std::vector<CarriedValue>& carried,
                        NodeId repeats, uint32_t counter) {
  // Provenance keeps referring to placeholders, so each must say what it depends on.
  for (const CarriedValue& value : carried) {
    Provenance& provenance = graph.provenance(value.placeholder);
    provenance = {Origin::kCarried, {value.next}, {repeats}};
    if (value.initial) provenance.values.push_back(*value.initial);
  }
  Solver solver(graph, first_node);
  ClosedForms forms(graph, solver, carried);
  const NodeId k = graph.opaque({});
  Substitution in_k = forms.in_iteration(k);
  std::vector<CarriedValue> unsolved;
  std::copy_if(
      carried.begin(), carried.end(), std::back_inserter(unsolved),
      [&](const CarriedValue& it) { return it.initial && !in_k.contains(it.placeholder); });
  const NodeId last = solver.last_iteration(graph.substitute(repeats, in_k), k);
  Replacements replacements(graph, solver, forms, unsolved);
  const auto bounds_in = [&](NodeId number) {
    Substitution bounds =
        bound_carried_values(graph, solver.invariants(), unsolved, repeats, number);
    for (const CarriedValue& value : unsolved) {
      const auto known = value.bits > 1 ? replacements.any_of(value, number) : std::nullopt;
      if (known) bounds[value.placeholder] = *known;
    }
    return bounds;
  };
  const NodeId any = graph.make({Op::kCounter, {}, 0, {last}, counter});
  LoopSolution solution{any, forms.in_iteration(any), forms.in_iteration(last)};
  for (const auto& [placeholder, form] : solution.in_any_iteration)
    solution.solved.push_back(placeholder);
  solution.solved_in = [forms](NodeId number) mutable { return forms.in_iteration(number); };
  solution.bounds = bounds_in(any);
  solution.in_any_iteration.insert(solution.bounds.begin(), solution.bounds.end());
  solution.in_last_iteration.merge(bounds_in(last));
  std::copy_if(unsolved.begin(), unsolved.end(), std::back_inserter(solution.unbounded),
               [&](const CarriedValue& it) {
                 return it.bits > 1 && solution.bounds.at(it.placeholder) == it.placeholder;
               });
  return solution;
}

}  // namespace reprise::ir
