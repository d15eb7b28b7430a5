// Finds the pointer or variable behind each access.
#pragma once

#include "analysis/summary/tracer.h"

namespace reprise::ir {

// Where the guard holds, the event's address is base + offset.
struct Reference {
  const Event* event = nullptr;
  NodeId guard = Graph::kTrue;
  NodeId base = 0;  // An argument, or an opaque node with Origin::kVariable.
  NodeId offset = 0;
  Space space = Space::kGeneric;     // kGeneric stands for global memory.
  std::optional<uint32_t> variable;  // Empty for an argument, and if it may be any in its space.
  // On this path the address has no base, and is given as any distance from that of another path.
  bool is_stray = false;
  // The offset is their sum. Aligning an address downwards does not take it out of its allocation.
  NodeId unaligned_offset = 0;
  NodeId alignment_shift = 0;

  [[nodiscard]] bool reads() const { return !event->loaded.empty(); }
  [[nodiscard]] bool writes() const { return !event->stored.empty(); }
  [[nodiscard]] const Access& access() const { return *event->access(); }
};

// In the order of the events. Throws NotUnderstood for a global address that has a base on no path.
[[nodiscard]] std::vector<Reference> find_references(const Kernel& kernel, Graph& graph,
                                                     const std::vector<Event>& events);

// Whether the offset is a constant plus indices times element sizes.
[[nodiscard]] bool is_scaled(Graph& graph, NodeId offset);

// The terms of an offset that are known and have a 64-bit argument in them, and so could be the
// distance between two allocations. Empty if there are none.
[[nodiscard]] std::optional<NodeId> far_part(Graph& graph, NodeId offset);

// Equal to the offset wherever the guard holds, and shows the bounds that the guard puts on values
// that are not modelled, as in `if (index < n) table[index]`.
[[nodiscard]] NodeId narrowed(Graph& graph, NodeId offset, NodeId guard);

}  // namespace reprise::ir
