// Graphs, whether captured or built by hand, and their instances. Under the driver's mutex.
#pragma once

#include "cpu_device/driver/state.h"

// Declares `name` as the object behind a handle, or returns an error.
#define FIND_IN_GRAPHS(name, registry, handle)      \
  const auto name = graphs().registry.find(handle); \
  if (!(name)) return CUDA_ERROR_INVALID_VALUE

namespace reprise::cpu {

struct Graph {
  struct Node {
    std::function<CUresult()> work;        // May be empty.
    std::shared_ptr<const NodeCall> call;  // Null for an empty node, and for a call of the host.
    std::vector<size_t> after;             // The nodes that it depends on.
  };

  // A deque, because a node's handle is its address.
  std::deque<Node> nodes;

  [[nodiscard]] CUgraphNode handle_of(size_t index) {
    return reinterpret_cast<CUgraphNode>(&nodes[index]);
  }
  [[nodiscard]] std::optional<size_t> index_of(CUgraphNode handle) {
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (handle_of(index) == handle) return index;
    }
    return std::nullopt;
  }
};

struct GraphInstance {
  std::weak_ptr<Graph> origin;         // Its handles name our nodes.
  std::shared_ptr<const Graph> graph;  // A change leaves earlier launches with the old one.
  std::vector<size_t> order;           // One that satisfies the dependencies.
  std::optional<Marker> last_launch;
};

struct Graphs {
  Registry<CUgraph, Graph> templates;
  Registry<CUgraphExec, GraphInstance> instances;
};

[[nodiscard]] Graphs& graphs();

}  // namespace reprise::cpu
