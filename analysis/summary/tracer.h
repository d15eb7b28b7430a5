// Follows all paths through a kernel at once, with expressions in its registers.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

// An access to memory other than the arguments and constants.
struct Event {
  const Instruction* instruction = nullptr;  // An Access.
  NodeId guard = Graph::kTrue;
  NodeId address = 0;
  std::vector<NodeId> loaded;  // Opaque nodes, with Origin::kLoaded.
  std::vector<NodeId> stored;
};

// The events refer to the kernel.
[[nodiscard]] std::vector<Event> trace(const Kernel& kernel, Graph& graph);

}  // namespace reprise::ir
