// Runtime API: graphs. Their handles, enumerations and results are laid out as the driver's.

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return IN_CONTEXT(DRIVER(cuStreamEndCapture)(stream, graph));
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* count) {
  return IN_CONTEXT(DRIVER(cuStreamGetCaptureInfo)(
      stream, reinterpret_cast<CUstreamCaptureStatus*>(status), reinterpret_cast<cuuint64_t*>(id),
      graph, dependencies, reinterpret_cast<const CUgraphEdgeData**>(edges), count));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return IN_CONTEXT(
      DRIVER(cuThreadExchangeStreamCaptureMode)(reinterpret_cast<CUstreamCaptureMode*>(mode)));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return IN_CONTEXT(DRIVER(cuGraphGetNodes)(graph, nodes, count));
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
  return IN_CONTEXT(DRIVER(cuGraphClone)(clone, graph));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return IN_CONTEXT(DRIVER(cuGraphDestroy)(graph));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph,
                                 unsigned long long flags) {
  return IN_CONTEXT(DRIVER(cuGraphInstantiateWithFlags)(instance, graph, flags));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph,
                                          unsigned long long flags) {
  return IN_CONTEXT(DRIVER(cuGraphInstantiateWithFlags)(instance, graph, flags));
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t instance, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  return IN_CONTEXT(DRIVER(cuGraphExecUpdate)(
      instance, graph, reinterpret_cast<CUgraphExecUpdateResultInfo*>(info)));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return IN_CONTEXT(DRIVER(cuGraphExecDestroy)(instance));
}

cudaError_t cudaGraphUpload(cudaGraphExec_t instance, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuGraphUpload)(instance, stream));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return IN_CONTEXT(DRIVER(cuGraphLaunch)(instance, stream));
}
