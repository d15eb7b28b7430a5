// Closed forms for one loop, whose body has been traced once with a placeholder for what each
// register holds at the start of an iteration.
#pragma once

#include <functional>

#include "analysis/summary/graph.h"

namespace reprise::ir {

struct CarriedValue {
  NodeId placeholder;
  std::optional<NodeId> initial;
  NodeId next;  // At the start of the following iteration.
  uint8_t bits;
};

// A placeholder that has no closed form stays, within such bounds as are known.
struct LoopSolution {
  NodeId counter;
  Substitution in_any_iteration;
  Substitution in_last_iteration;

  // The same in parts: the placeholders that have a closed form, and those forms in an iteration;
  std::vector<NodeId> solved;
  std::function<Substitution(NodeId)> solved_in;
  // the bounds of others in any iteration; and the numbers that have neither.
  Substitution bounds;
  std::vector<CarriedValue> unbounded;
};

// `repeats` is the condition for another iteration. The nodes from `first_node` on were made while
// the body was traced. `counter` is a variable number that no other loop has. The solution refers
// to `carried`.
[[nodiscard]] LoopSolution solve_loop(Graph& graph, NodeId first_node,
                                      const std::vector<CarriedValue>& carried, NodeId repeats,
                                      uint32_t counter);

}  // namespace reprise::ir
