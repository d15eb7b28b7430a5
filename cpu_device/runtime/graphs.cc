// Runtime API: graphs. Their handles, enumerations and results are laid out as the driver's.

#include "cpu_device/runtime/call.h"
#include "cpu_device/runtime/volumes.h"

using namespace reprise::cpu;

namespace {

// Gives `use` the driver's form of a kernel node's parameters.
Code with_kernel(const cudaKernelNodeParams* p, auto use) {
  if (p == nullptr) return cudaErrorInvalidValue;
  CUDA_KERNEL_NODE_PARAMS own{nullptr,         p->gridDim.x,  p->gridDim.y,  p->gridDim.z,
                              p->blockDim.x,   p->blockDim.y, p->blockDim.z, p->sharedMemBytes,
                              p->kernelParams, p->extra};
  RETURN_IF_FAILED(cudaGetFuncBySymbol(&own.func, p->func));
  return use(&own);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

}  // namespace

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

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return IN_CONTEXT(DRIVER(cuGraphCreate)(graph, flags));
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* p) {
  const auto add = [&](auto* own) {
    return DRIVER(cuGraphAddKernelNode)(node, graph, after, count, own);
  };
  return IN_CONTEXT(with_kernel(p, add));
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t instance, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* p) {
  const auto set = [&](auto* own) {
    return DRIVER(cuGraphExecKernelNodeSetParams)(instance, node, own);
  };
  return IN_CONTEXT(with_kernel(p, set));
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemsetParams* p) {
  const auto* same = reinterpret_cast<const CUDA_MEMSET_NODE_PARAMS*>(p);
  return IN_CONTEXT(
      DRIVER(cuGraphAddMemsetNode)(node, graph, after, count, same, current_context()));
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemcpy3DParms* p) {
  const auto add = [&](const CUDA_MEMCPY3D* own) -> Code {
    return DRIVER(cuGraphAddMemcpyNode)(node, graph, after, count, own, current_context());
  };
  return IN_CONTEXT(with_copy_3d(p, add));
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* after, size_t count, void* to,
                                     const void* from, size_t size, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms row{.srcPtr = {const_cast<void*>(from), size, size, 1},
                              .dstPtr = {to, size, size, 1},
                              .extent = {size, 1, 1},
                              .kind = kind};
  return cudaGraphAddMemcpyNode(node, graph, after, count, &row);
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* after, size_t count,
                                 const cudaHostNodeParams* p) {
  const auto* same = reinterpret_cast<const CUDA_HOST_NODE_PARAMS*>(p);
  return IN_CONTEXT(DRIVER(cuGraphAddHostNode)(node, graph, after, count, same));
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* after, size_t count) {
  return IN_CONTEXT(DRIVER(cuGraphAddEmptyNode)(node, graph, after, count));
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, const cudaGraphEdgeData* kinds,
                                     size_t count) {
  const auto* same = reinterpret_cast<const CUgraphEdgeData*>(kinds);
  return IN_CONTEXT(DRIVER(cuGraphAddDependencies)(graph, from, to, same, count));
}
