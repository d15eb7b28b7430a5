// Driver API: reading a graph's nodes and edges back.

#include "cpu_device/driver/graph.h"
#include "cpu_device/driver/node_call.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

// Null unless it is of a graph that is alive.
const Graph::Node* node_behind(CUgraphNode handle) {
  for (const std::shared_ptr<Graph>& graph : graphs().templates.all()) {
    if (const std::optional<size_t> index = graph->index_of(handle)) return &graph->nodes[*index];
  }
  return nullptr;
}

template <typename Call>
const Call* call_of(const Graph::Node* node) {
  return node != nullptr && node->call ? std::get_if<Call>(&node->call->what) : nullptr;
}

template <typename Call>
CUresult give_call(Call* result, CUgraphNode handle) {
  ENTER(kNoFault);
  const Call* found = call_of<Call>(node_behind(handle));
  return found != nullptr ? give(result, *found) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType* type) {
  ENTER(kNoFault);
  const Graph::Node* node = node_behind(handle);
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (call_of<KernelCall>(node)) return give(type, CU_GRAPH_NODE_TYPE_KERNEL);
  if (call_of<CUDA_MEMSET_NODE_PARAMS>(node)) return give(type, CU_GRAPH_NODE_TYPE_MEMSET);
  if (call_of<CUDA_MEMCPY3D>(node)) return give(type, CU_GRAPH_NODE_TYPE_MEMCPY);
  return give(type, node->work ? CU_GRAPH_NODE_TYPE_HOST : CU_GRAPH_NODE_TYPE_EMPTY);
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS* launch) {
  ENTER(kNoFault);
  const auto* found = call_of<KernelCall>(node_behind(handle));
  return found != nullptr ? give(launch, found->launch) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode handle, CUDA_MEMSET_NODE_PARAMS* fill) {
  return give_call(fill, handle);
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode handle, CUDA_MEMCPY3D* copy) {
  return give_call(copy, handle);
}

// Every edge is a full dependency here.
CUresult cuGraphGetEdges(CUgraph handle, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* kinds,
                         size_t* count) {
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  if (count == nullptr || (from == nullptr) != (to == nullptr) ||
      (from == nullptr && kinds != nullptr)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::vector<std::pair<CUgraphNode, CUgraphNode>> edges;
  for (size_t index = 0; index < graph->nodes.size(); ++index) {
    for (const size_t before : graph->nodes[index].after) {
      edges.emplace_back(graph->handle_of(before), graph->handle_of(index));
    }
  }
  if (from == nullptr) return give(count, edges.size());
  for (size_t i = 0; i < *count; ++i) {
    from[i] = i < edges.size() ? edges[i].first : nullptr;
    to[i] = i < edges.size() ? edges[i].second : nullptr;
    if (kinds != nullptr) kinds[i] = {};
  }
  return give(count, std::min(*count, edges.size()));
}
