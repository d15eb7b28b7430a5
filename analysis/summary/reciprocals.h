// Recognises the divisions of 64-bit numbers by constants, which compilers write as the high half
// of a product and a shift. Narrower ones are plain arithmetic, and are left to the evaluator.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

class Reciprocals {
 public:
  explicit Reciprocals(Graph& graph) : graph_(graph) {}

  NodeId high_product(Type type, NodeId left, NodeId right);
  // As Graph::make.
  NodeId make(const Node& node);

 private:
  __extension__ using Wide = unsigned __int128;
  // For a number that is not negative, number * multiplier / 2^shift, rounded down.
  struct Scaled {
    NodeId number;
    Wide multiplier;
    int shift;
    bool is_signed;
  };

  std::optional<Scaled> scaled(NodeId id);
  NodeId as_quotient(const Scaled& scaled, NodeId otherwise);

  Graph& graph_;
  std::map<NodeId, Scaled> products_;
};

}  // namespace reprise::ir
