// Loads at computed offsets from small tables whose entries are known, such as an array of
// pointers in a struct that is passed by value.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

// `entries` holds values by their offset. At any other offset the result is as vague as
// `otherwise`.
[[nodiscard]] NodeId look_up(Graph& graph, NodeId offset, const std::map<int64_t, NodeId>& entries,
                             Type type, NodeId otherwise);

// The same, with the fields from where the offset starts to the end of that argument as the table.
[[nodiscard]] NodeId look_up_argument(Graph& graph, NodeId offset,
                                      const std::vector<Argument>& arguments, Type type,
                                      NodeId otherwise);

}  // namespace reprise::ir
