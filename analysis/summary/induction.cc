#include "analysis/summary/induction.h"

#include <algorithm>
#include <set>

namespace reprise::ir {
namespace {

// start + x * step, where neither changes in the loop.
struct Line {
  NodeId start;
  NodeId step;
};

class Solver {
 public:
  Solver(Graph& graph, NodeId first_node) : graph_(graph), first_node_(first_node) {}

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
    for (const NodeId test : tests_of(repeats)) {
      for (const bool outcome : {true, false}) {
        const NodeId holds = outcome ? graph_.truth(test) : graph_.opposite(graph_.truth(test));
        if (graph_.both(repeats, holds) != repeats) continue;
        if (const auto bound = count_while(graph_[test], outcome, k)) {
          at_most(*bound);
          counted = graph_.both(counted, holds);
        }
      }
    }
    if (repeats == Graph::kFalse) return graph_.constant(0);
    if (!last || counted != repeats) at_most(graph_.opaque({.controls = {repeats}}));
    return *last;
  }

 private:
  bool is_invariant(NodeId id) {
    if (id < first_node_) return true;
    if (const auto known = invariant_.find(id); known != invariant_.end()) return known->second;
    const Node node = graph_[id];
    return invariant_[id] = node.op != Op::kOpaque && node.op != Op::kCounter &&
                            std::all_of(node.inputs().begin(), node.inputs().end(),
                                        [&](NodeId input) { return is_invariant(input); });
  }

  std::set<NodeId> tests_of(NodeId condition) {
    std::set<NodeId> tests;
    std::set<NodeId> seen{Graph::kFalse, Graph::kTrue};
    for (std::vector<NodeId> pending{condition}; !pending.empty();) {
      const Node node = graph_[pending.back()];
      const bool is_new = seen.insert(pending.back()).second;
      pending.pop_back();
      if (!is_new) continue;
      tests.insert(node.operands[0]);
      pending.insert(pending.end(), {node.operands[1], node.operands[2]});
    }
    return tests;
  }

  // The first iteration in which the test does not have this outcome.
  std::optional<NodeId> count_while(const Node& test, bool outcome, NodeId k) {
    if (test.op != Op::kLess && (test.op != Op::kEqual || outcome)) return std::nullopt;
    const bool left_moves = is_invariant(test.operands[1]);
    const NodeId bound = test.operands[left_moves ? 1 : 0];
    const NodeId moving = test.operands[left_moves ? 0 : 1];
    const Type type = graph_[moving].op == Op::kExtend ? graph_[moving].type : test.type;
    const auto path = line(moving, k, type.bits);
    if (!path || !is_invariant(bound) || type.bits > test.type.bits) return std::nullopt;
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
  NodeId first_node_;
  std::unordered_map<NodeId, bool> invariant_;
};

}  // namespace

LoopSolution solve_loop(Graph& graph, NodeId first_node, const std::vector<CarriedValue>& carried,
                        NodeId repeats, uint32_t counter) {
  Solver solver(graph, first_node);
  std::vector<std::pair<NodeId, Line>> inductions;
  for (const CarriedValue& value : carried) {
    // Provenance keeps referring to placeholders, so each must say what it depends on.
    Provenance& provenance = graph.provenance(value.placeholder);
    provenance = {.values = {value.next}, .controls = {repeats}};
    if (!value.initial) continue;
    provenance.values.push_back(*value.initial);
    const auto update = solver.line(value.next, value.placeholder, value.bits);
    if (update && update->step == Graph::kTrue) {
      inductions.emplace_back(value.placeholder, Line{*value.initial, update->start});
    }
  }
  const auto in_iteration = [&](NodeId k) {
    Substitution substitution;
    for (const auto& [placeholder, line] : inductions) {
      substitution[placeholder] = graph.add(line.start, graph.multiply(k, line.step));
    }
    return substitution;
  };
  const NodeId k = graph.opaque({});
  Substitution in_k = in_iteration(k);
  const NodeId last = solver.last_iteration(graph.substitute(repeats, in_k), k);
  return {in_iteration(graph.make({Op::kCounter, {}, 0, {last}, counter})), in_iteration(last)};
}

}  // namespace reprise::ir
