// Hooks for stream capture and graphs. No cut falls inside a capture. Graphs are the driver's to
// save, and a launch of one counts as one launch, with the footprints of all its nodes.
#pragma once

#include "interceptor/device/queue.h"
#include "interceptor/hooks/launch.h"

namespace reprise::interceptor::hooks {

CUresult open_capture(CUstream stream, bool per_thread, Issue issue);
CUresult close_capture(CUstream stream, bool per_thread, const CUgraph* graph, Issue issue);
// For a call that makes `*instance` run `graph`.
CUresult load_instance(const CUgraphExec* instance, CUgraph graph, Issue issue);
CUresult update_instance(CUgraphExec instance, CUgraph graph, Issue issue);
CUresult change_node(CUgraphExec instance, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& launch,
                     Issue issue);
CUresult copy_graph(CUgraph graph, Issue issue);
CUresult drop_graph(const void* graph_or_instance, Issue issue);
// Lets cuts come again for the captures that `ended` picks. Under the device's turn.
void forget_captures(FunctionRef<bool(const Queue& origin)> ended);

inline CUresult begin_capture(auto real, CUstream stream, CUstreamCaptureMode mode) {
  return open_capture(stream, real.per_thread, [&] { return real(stream, mode); });
}

inline CUresult end_capture(auto real, CUstream stream, CUgraph* graph) {
  return close_capture(stream, real.per_thread, graph, [&] { return real(stream, graph); });
}

inline CUresult instantiate_graph(auto real, CUgraphExec* instance, CUgraph graph, auto flags) {
  return load_instance(instance, graph, [&] { return real(instance, graph, flags); });
}

inline CUresult update_graph(auto real, CUgraphExec instance, CUgraph graph, auto... results) {
  return update_instance(instance, graph, [&] { return real(instance, graph, results...); });
}

// The first version of the parameters has no `kern`.
inline CUresult set_kernel_node(auto real, CUgraphExec instance, CUgraphNode node,
                                const auto* given) {
  if (given == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUDA_KERNEL_NODE_PARAMS launch{given->func,      given->gridDimX,       given->gridDimY,
                                 given->gridDimZ,  given->blockDimX,      given->blockDimY,
                                 given->blockDimZ, given->sharedMemBytes, given->kernelParams,
                                 given->extra};
  if constexpr (requires { given->kern; }) launch = *given;
  return change_node(instance, node, launch, [&] { return real(instance, node, given); });
}

inline CUresult clone_graph(auto real, CUgraph* clone, CUgraph graph) {
  return copy_graph(graph, [&] { return real(clone, graph); });
}

inline CUresult destroy_graph(auto real, auto graph_or_instance) {
  return drop_graph(graph_or_instance, [&] { return real(graph_or_instance); });
}

inline CUresult launch_graph(auto real, CUgraphExec graph, CUstream stream) {
  return submit_graph(graph, stream, real.per_thread, [&] { return real(graph, stream); });
}

}  // namespace reprise::interceptor::hooks
