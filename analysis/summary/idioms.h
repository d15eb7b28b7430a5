// Turns the bit tricks of compilers back into what the programmer wrote. Each rewrite is exact.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

// A typed operation that is really a decision, such as a test of a flag, or of two signs at once.
[[nodiscard]] std::optional<NodeId> as_decision(Graph& graph, const Node& node);

// A select between a 64-bit division and the 32-bit one that replaces it for small operands.
[[nodiscard]] std::optional<NodeId> as_wide_division(Graph& graph, NodeId condition, NodeId if_true,
                                                     NodeId if_false);

// The value where it is known whether `condition` holds, if that rules out a side of it that is
// constant: the -1 of a search that found nothing, once the program has tested for it.
[[nodiscard]] NodeId without_sentinels(Graph& graph, NodeId value, NodeId condition, bool holds);

}  // namespace reprise::ir
