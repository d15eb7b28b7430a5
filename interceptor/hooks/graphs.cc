#include "interceptor/hooks/graphs.h"

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

void note_load(Device& device, CUgraphExec instance, CUgraph graph) {
  device.graph_memory.instantiate(instance, graph);
  device.graphs.forget(instance);
  if (session().attachment.settings().analysis) device.graphs.load(instance, graph);
}

}  // namespace

CUresult open_capture(CUstream stream, bool per_thread, Issue issue) {
  return in_turn([&](Device& device) {
    // The last chance to close the region while its work can still be replayed.
    REPRISE_TRY_CUDA(device.work.settle());
    // And to give back what earlier graphs allocated.
    REPRISE_TRY_CUDA(device.pools.trim_excess());
    REPRISE_TRY_CUDA(issue());
    device.captures.add(Queue::current(stream, per_thread));
    session().gate.pin();
    return CUDA_SUCCESS;
  });
}

CUresult close_capture(CUstream stream, bool per_thread, const CUgraph* graph, Issue issue) {
  return in_turn([&](Device& device) {
    const Queue own = Queue::current(stream, per_thread);
    const std::optional<uint64_t> allocating = device.graph_memory.capture_of(own.stream);
    const CUresult result = issue();
    if (allocating && result == CUDA_SUCCESS && graph != nullptr) {
      device.graph_memory.end_capture(*allocating, *graph);
    }
    // Some errors end the capture, and others leave it open.
    if (device.captures.takes(stream, per_thread)) return result;
    forget_captures([&](const Queue& origin) {
      return own.stream == CU_STREAM_PER_THREAD ? origin == own : origin.stream == own.stream;
    });
    return result;
  });
}

void forget_captures(FunctionRef<bool(const Queue& origin)> ended) {
  Session& own = session();
  for (size_t count = own.device.captures.remove(ended); count > 0; --count) own.gate.unpin();
  if (!own.device.captures.any()) own.device.graph_memory.drop_captures();
}

// It can take long, so it is issued outside the turn.
CUresult load_instance(const CUgraphExec* instance, CUgraph graph, Issue issue) {
  const Pass pass;
  REPRISE_TRY_CUDA(guarded(issue));
  return in_turn([&](Device& device) {
    note_load(device, *instance, graph);
    return CUDA_SUCCESS;
  });
}

// Under the turn, or a launch could come between the change and our knowing of it.
CUresult update_instance(CUgraphExec instance, CUgraph graph, Issue issue) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(device.work.before_change(instance));
    device.graphs.forget(instance);  // What a failed update leaves is not documented.
    REPRISE_TRY_CUDA(issue());
    note_load(device, instance, graph);
    return CUDA_SUCCESS;
  });
}

CUresult change_node(CUgraphExec instance, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& launch,
                     Issue issue) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(device.work.before_change(instance));
    if (const CUresult changed = issue(); changed != CUDA_SUCCESS) {
      device.graphs.forget(instance);
      return changed;
    }
    CUDA_KERNEL_NODE_PARAMS placed = launch;
    // As the driver takes it.
    if (placed.func != nullptr || placed.ctx == nullptr) placed.ctx = current_context();
    device.graphs.set_kernel(instance, node, placed);
    return CUDA_SUCCESS;
  });
}

CUresult copy_graph(CUgraph graph, Issue issue) {
  return in_turn([&](Device& device) {
    if (device.graph_memory.allocates(graph)) {
      refuse("cuGraphClone of a graph that calls cuMemAllocAsync", "capture it again");
    }
    return issue();
  });
}

// Under the turn, or another thread could be given the same handle before we have dropped it.
CUresult drop_graph(const void* graph_or_instance, Issue issue) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(device.work.before_change(graph_or_instance));
    REPRISE_TRY_CUDA(issue());
    device.graphs.forget(graph_or_instance);
    device.graph_memory.drop(graph_or_instance);
    return CUDA_SUCCESS;
  });
}

}  // namespace reprise::interceptor::hooks
