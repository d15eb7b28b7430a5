// Driver API: building graphs by hand. A node's work is what capturing the equivalent call yields,
// so both kinds of graph are checked and run by the same code.

#include "common/base/function_ref.h"
#include "cpu_device/driver/graph.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

using Enqueue = FunctionRef<CUresult(CUstream)>;

CUresult work_of(Enqueue enqueue, Graph::Node& node) {
  CUstream stream = nullptr;
  CUgraph handle = nullptr;
  RETURN_IF_FAILED(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  const CUresult result = enqueue(stream);
  cuStreamEndCapture(stream, &handle);
  cuStreamDestroy(stream);
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  graphs().templates.remove(graph.get());
  if (!graph->nodes.empty()) node = graph->nodes.front();
  return result;
}

CUresult add_node(CUgraphNode* result, CUgraph handle, const CUgraphNode* dependencies,
                  size_t count, Enqueue enqueue) {
  Graph::Node node;
  RETURN_IF_FAILED(work_of(enqueue, node));
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  if (result == nullptr || (dependencies == nullptr && count != 0)) return CUDA_ERROR_INVALID_VALUE;
  for (CUgraphNode dependency : std::span(dependencies, count)) {
    const std::optional<size_t> index = graph->index_of(dependency);
    if (!index) return CUDA_ERROR_INVALID_VALUE;
    node.after.push_back(*index);
  }
  graph->nodes.push_back(std::move(node));
  return give(result, graph->handle_of(graph->nodes.size() - 1));
}

CUresult launch(const CUDA_KERNEL_NODE_PARAMS* p, CUstream stream) {
  if (p == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return cuLaunchKernel(p->func != nullptr ? p->func : reinterpret_cast<CUfunction>(p->kern),
                        p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX, p->blockDimY,
                        p->blockDimZ, p->sharedMemBytes, stream, p->kernelParams, p->extra);
}

CUresult fill(const CUDA_MEMSET_NODE_PARAMS* p, CUstream stream) {
  if (p == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto by = [&](auto set) {
    return set(p->dst, p->height > 1 ? p->pitch : 0, p->value, p->width, p->height, stream);
  };
  if (p->elementSize == 1) return by(cuMemsetD2D8Async);
  if (p->elementSize == 2) return by(cuMemsetD2D16Async);
  return p->elementSize == 4 ? by(cuMemsetD2D32Async) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  ENTER(kNoFault);
  if (graph == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return give(graph, graphs().templates.add(std::make_shared<Graph>()));
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* p) {
  return add_node(node, graph, after, count, [&](CUstream stream) { return launch(p, stream); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* p,
                              CUcontext /*context*/) {
  return add_node(node, graph, after, count, [&](CUstream stream) { return fill(p, stream); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* p, CUcontext /*context*/) {
  return add_node(node, graph, after, count,
                  [&](CUstream stream) { return cuMemcpy3DAsync(p, stream); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                            size_t count, const CUDA_HOST_NODE_PARAMS* p) {
  if (p == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return add_node(node, graph, after, count,
                  [&](CUstream stream) { return cuLaunchHostFunc(stream, p->fn, p->userData); });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count) {
  return add_node(node, graph, after, count, [](CUstream /*stream*/) { return CUDA_SUCCESS; });
}

// Every edge is a full dependency, which satisfies the weaker kinds too.
CUresult cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* /*kinds*/, size_t count) {
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  if (count != 0 && (from == nullptr || to == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<size_t> first = graph->index_of(from[i]);
    const std::optional<size_t> second = graph->index_of(to[i]);
    if (!first || !second) return CUDA_ERROR_INVALID_VALUE;
    graph->nodes[*second].after.push_back(*first);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* p) {
  Graph::Node made;
  RETURN_IF_FAILED(work_of([&](CUstream stream) { return launch(p, stream); }, made));
  ENTER(kNoFault);
  FIND_IN_GRAPHS(instance, instances, handle);
  const std::shared_ptr<Graph> origin = instance->origin.lock();
  const std::optional<size_t> index = origin ? origin->index_of(node) : std::nullopt;
  if (!index || *index >= instance->order.size()) return CUDA_ERROR_INVALID_VALUE;
  auto changed = std::make_shared<Graph>(*instance->graph);
  made.after = changed->nodes[*index].after;
  changed->nodes[*index] = std::move(made);
  instance->graph = std::move(changed);
  return CUDA_SUCCESS;
}
