// Follows all paths through a kernel at once, with expressions in its registers.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

struct Loop {
  uint32_t number = 0;
  NodeId counter = 0;
  // Opaque nodes from this one on may stand for another value in each iteration.
  NodeId first_node = 0;
  NodeId entry = Graph::kTrue;  // The condition for it to run. Set only for an outermost loop.
};

// A barrier, or an access to memory other than the arguments.
struct Event {
  const Instruction* instruction = nullptr;
  NodeId guard = Graph::kTrue;
  NodeId address = 0;
  std::vector<NodeId> loaded;  // Opaque nodes, with Origin::kLoaded.
  std::vector<NodeId> stored;
  std::vector<Loop> loops;  // That it is in, the outermost first.
  // One of several that stand for an access between them. It need not happen where its guard holds.
  bool is_conjecture = false;

  // Null for a barrier.
  [[nodiscard]] const Access* access() const { return std::get_if<Access>(&instruction->action); }
};

// The events refer to the kernel. Two that a thread makes in the same iteration of the loops that
// they share are in the order in which it makes them.
[[nodiscard]] std::vector<Event> trace(const Kernel& kernel, Graph& graph);
// The same, with an event for each instruction that has operations, and for no other.
[[nodiscard]] std::vector<Event> trace_operations(const Kernel& kernel, Graph& graph);

}  // namespace reprise::ir
