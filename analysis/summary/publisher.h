// Copies the expressions that a summary needs out of a graph, operands first and each once.
#pragma once

#include "analysis/summary/graph.h"

namespace reprise::ir {

class Publisher {
 public:
  // Both must outlive it.
  Publisher(const Graph& graph, std::vector<Node>& nodes, size_t most_nodes)
      : graph_(graph), nodes_(nodes), most_nodes_(most_nodes) {}

  // Gives the id of the copy. Throws NotUnderstood if that takes too many nodes.
  NodeId publish(NodeId id) {
    if (const auto known = published_.find(id); known != published_.end()) return known->second;
    Node node = graph_[id];
    for (NodeId& operand : std::span(node.operands, node.inputs().size()))
      operand = publish(operand);
    if (nodes_.size() == most_nodes_) throw NotUnderstood{"its addresses are too complex"};
    nodes_.push_back(node);
    return published_[id] = nodes_.size() - 1;
  }

 private:
  const Graph& graph_;
  std::vector<Node>& nodes_;
  size_t most_nodes_;
  Substitution published_;
};

}  // namespace reprise::ir
