// Driver API: stream capture, and instantiating and launching graphs.

#include <algorithm>

#include "cpu_device/driver/capture.h"
#include "cpu_device/driver/graph.h"

using namespace reprise;
using namespace reprise::cpu;

Graphs& reprise::cpu::graphs() {
  static Graphs& instance = *new Graphs;  // Exit handlers still use it.
  return instance;
}

namespace {

std::shared_ptr<Graph> chain_of(std::vector<Operation> works, std::shared_ptr<Graph> graph) {
  for (size_t i = 0; i < works.size(); ++i) {
    graph->nodes.push_back({std::move(works[i].work), std::move(works[i].call)});
    if (i > 0) graph->nodes.back().after = {i - 1};
  }
  return graph;
}

// Of the nodes that are ready the newest goes first, so that a missing dependency shows. The order
// lacks the nodes of any cycle.
std::vector<size_t> order_of(const Graph& graph) {
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::vector<size_t> unmet;
  std::vector<size_t> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const size_t before : graph.nodes[i].after) followers[before].push_back(i);
    unmet.push_back(graph.nodes[i].after.size());
    if (unmet.back() == 0) ready.push_back(i);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.back());
    ready.pop_back();
    for (const size_t follower : followers[order.back()]) {
      if (--unmet[follower] == 0) ready.push_back(follower);
    }
  }
  return order;
}

CUresult run(const Graph& graph, const std::vector<size_t>& order) {
  for (const size_t index : order) {
    const auto& work = graph.nodes[index].work;
    if (work && !driver().faulted) RETURN_IF_FAILED(work());
  }
  return CUDA_SUCCESS;
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  if (!stream.captured) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.captured->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  ENTER_FOR_STREAM(handle);
  if (mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  if (stream == stream->context.legacy_stream) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  const Capture capture{
      .id = driver().next_id++, .result = std::make_shared<Graph>(), .streams = {stream}};
  stream->captured =
      std::make_shared<CapturePoint>(CapturePoint{std::make_shared<Capture>(capture)});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  ENTER_FOR_STREAM(handle);
  if (graph != nullptr) *graph = nullptr;
  if (!stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  const CapturePoint end = *stream->captured;
  if (end.capture->streams.front() != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  for (const auto& member : std::exchange(end.capture->streams, {})) member->captured = nullptr;
  auto made = chain_of(std::move(end.capture->graph), std::move(end.capture->result));
  if (end.capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (end.behind != end.capture->progress) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  return graph == nullptr ? CUDA_SUCCESS : give(graph, graphs().templates.add(std::move(made)));
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  ENTER_FOR_STREAM(handle);
  return give(status, status_of(*stream));
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** dependencies,
                                const CUgraphEdgeData** edges, size_t* count) {
  ENTER_FOR_STREAM(handle);
  if (stream->captured) {
    if (dependencies != nullptr || edges != nullptr || count != nullptr) {
      unimplemented("cuStreamGetCaptureInfo for the graph's nodes");
    }
    if (graph != nullptr)
      *graph = reinterpret_cast<CUgraph>(stream->captured->capture->result.get());
    if (id != nullptr) *id = stream->captured->capture->id;
  }
  return give(status, status_of(*stream));
}

// The mode is kept for the caller. No call here is unsafe beside a capture of another stream.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  static thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  if (mode == nullptr || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  std::swap(own, *mode);
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  if (count == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (nodes == nullptr) return give(count, graph->nodes.size());
  for (size_t i = 0; i < *count; ++i) {
    nodes[i] = i < graph->nodes.size() ? graph->handle_of(i) : nullptr;
  }
  return give(count, std::min(*count, graph->nodes.size()));
}

CUresult cuGraphClone(CUgraph* clone, CUgraph handle) {
  ENTER(kNoFault);
  FIND_IN_GRAPHS(graph, templates, handle);
  return give(clone, graphs().templates.add(std::make_shared<Graph>(*graph)));
}

CUresult cuGraphDestroy(CUgraph handle) {
  ENTER(kInit);
  FIND_IN_GRAPHS(graph, templates, handle);
  graphs().templates.remove(graph.get());
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph handle,
                                     unsigned long long /*flags*/) {
  ENTER(kContext);
  FIND_IN_GRAPHS(graph, templates, handle);
  const GraphInstance made{graph, std::make_shared<Graph>(*graph), order_of(*graph)};
  if (made.order.size() != graph->nodes.size()) return CUDA_ERROR_INVALID_VALUE;
  return give(instance, graphs().instances.add(std::make_shared<GraphInstance>(made)));
}

CUresult cuGraphExecUpdate(CUgraphExec instance_handle, CUgraph handle,
                           CUgraphExecUpdateResultInfo* info) {
  ENTER(kNoFault);
  FIND_IN_GRAPHS(instance, instances, instance_handle);
  FIND_IN_GRAPHS(graph, templates, handle);
  RETURN_IF_FAILED(give(info, CUgraphExecUpdateResultInfo{CU_GRAPH_EXEC_UPDATE_SUCCESS}));
  if (!std::ranges::equal(graph->nodes, instance->graph->nodes, {}, &Graph::Node::after,
                          &Graph::Node::after)) {
    info->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  }
  instance->graph = std::make_shared<Graph>(*graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  ENTER(kInit);
  FIND_IN_GRAPHS(instance, instances, handle);
  graphs().instances.remove(instance.get());
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec instance_handle, CUstream handle) {
  ENTER_FOR_STREAM(handle);
  return graphs().instances.find(instance_handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec instance_handle, CUstream handle) {
  ENTER_FOR_STREAM(handle);
  FIND_IN_GRAPHS(instance, instances, instance_handle);
  RETURN_IF_FAILED(check_not_captured({stream->tail()}));
  Operation launch{
      [graph = instance->graph, order = instance->order] { return run(*graph, order); }};
  // Launches of one instance never overlap, whatever their streams.
  if (instance->last_launch) launch.after = {*instance->last_launch};
  instance->last_launch = stream->submit(call.lock(), std::move(launch));
  return CUDA_SUCCESS;
}
