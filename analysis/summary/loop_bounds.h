// Bounds for the values of a loop that have no closed form: those that grow by steps that data
// chooses, those that are halved or doubled, and the two ends of a bisection.
#pragma once

#include "analysis/summary/induction.h"

namespace reprise::ir {

// Knows which nodes are the same in all iterations of the loop whose nodes start at `first_node`.
class Invariants {
 public:
  Invariants(const Graph& graph, NodeId first_node) : graph_(graph), first_node_(first_node) {}

  bool holds(NodeId id);
  // For asking what would be invariant if some more nodes were.
  [[nodiscard]] Invariants afresh() const { return {graph_, first_node_}; }
  void add(NodeId id) { known_[id] = true; }

 private:
  const Graph& graph_;
  NodeId first_node_;
  std::unordered_map<NodeId, bool> known_;
};

// Replaces nodes with others that have the same low bits in iteration `k`, and that show a bound.
// Each value must have an initial one.
[[nodiscard]] Substitution bound_carried_values(Graph& graph, Invariants& invariants,
                                                const std::vector<CarriedValue>& values,
                                                NodeId repeats, NodeId k);

}  // namespace reprise::ir
