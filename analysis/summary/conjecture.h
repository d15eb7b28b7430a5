// For the values of a loop that neither a closed form nor a bound is known for, although no data
// goes into them: a cursor that turns round at an edge, or one that an inner loop advances.
//
// It conjectures that they move in equal steps, and leaves the proof to each launch. An access
// becomes two: one where the conjecture puts it, and the original, which is kept only for threads
// in which some iteration does not lead from the conjectured values to the next ones.
#pragma once

#include <set>

#include "analysis/summary/induction.h"
#include "analysis/summary/loop_bounds.h"
#include "analysis/summary/tracer.h"

namespace reprise::ir {

class Conjectures {
 public:
  // `counter` is a variable number that no loop has.
  Conjectures(Graph& graph, NodeId first_node, const LoopSolution& solution, uint32_t counter);

  struct Split {
    Substitution* in_any_iteration;  // Lives as long as this object.
    NodeId may_fail;
  };
  // Empty unless the event's address depends on such values.
  std::optional<Split> split(const Event& event);

 private:
  // In iteration k from 1 on, the value is second + (k - 1) * step.
  struct Course {
    NodeId second;
    NodeId step;
    bool from_the_first = false;  // Whether that holds for iteration 0 too.
  };

  std::set<NodeId> needed_by(std::vector<NodeId> roots);
  void guess_without_events();
  void guess_by_differences();
  Substitution in_iteration(NodeId k, const std::set<NodeId>& placeholders);

  Graph& graph_;
  NodeId first_node_;
  const LoopSolution& solution_;
  uint32_t counter_;
  std::map<NodeId, const CarriedValue*> values_;  // By placeholder.
  std::map<NodeId, Course> courses_;
  std::map<std::set<NodeId>, std::pair<Substitution, NodeId>> splits_;
};

}  // namespace reprise::ir
