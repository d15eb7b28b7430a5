#include "interceptor/device/graphs.h"

namespace reprise::interceptor {
namespace {

// Null where an older driver lacks it, which costs only the graph's footprint.
#define REPRISE_CUDA_IF_ANY(name) REPRISE_CUDA_SYMBOL_IF_ANY(name)
#define REPRISE_CUDA_SYMBOL_IF_ANY(symbol) \
  reinterpret_cast<decltype(&::symbol)>(real_symbol(api::Library::kDriver, #symbol))

// Any other kind lets the second node begin before the first has ended.
bool is_full_dependency(const CUgraphEdgeData& edge) {
  return edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && edge.from_port == 0 && edge.to_port == 0;
}

}  // namespace

void Graphs::load(CUgraphExec instance, CUgraph graph) {
  Instance& loaded = instances_[instance] = {};
  CUresult result = read_nodes(graph, loaded);
  if (result == CUDA_SUCCESS && loaded.obstacle.empty()) result = read_edges(graph, loaded);
  if (result != CUDA_SUCCESS) {
    loaded.obstacle = "the driver does not describe the graph: " + driver().name_of(result);
  }
}

CUresult Graphs::read_nodes(CUgraph graph, Instance& instance) {
  size_t count = 0;
  REPRISE_TRY_CUDA(REPRISE_CUDA(cuGraphGetNodes)(graph, nullptr, &count));
  std::vector<CUgraphNode> handles(count);
  if (count != 0) REPRISE_TRY_CUDA(REPRISE_CUDA(cuGraphGetNodes)(graph, handles.data(), &count));
  for (CUgraphNode handle : handles) {
    instance.numbers[handle] = instance.nodes.size();
    REPRISE_TRY_CUDA(read_node(handle, instance));
  }
  return CUDA_SUCCESS;
}

CUresult Graphs::read_node(CUgraphNode handle, Instance& instance) {
  CUgraphNodeType type{};
  REPRISE_TRY_CUDA(REPRISE_CUDA(cuGraphNodeGetType)(handle, &type));
  Node& node = instance.nodes.emplace_back();
  if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
    CUDA_KERNEL_NODE_PARAMS launch{};
    REPRISE_TRY_CUDA(REPRISE_CUDA(cuGraphKernelNodeGetParams)(handle, &launch));
    read_kernel(launch, node.emplace<KernelNode>());
  } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CUDA_MEMSET_NODE_PARAMS fill{};
    REPRISE_TRY_CUDA(REPRISE_CUDA(cuGraphMemsetNodeGetParams)(handle, &fill));
    node =
        FillOperation{fill.dst, fill.value, fill.elementSize, fill.width, fill.height, fill.pitch};
  } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    return REPRISE_CUDA(cuGraphMemcpyNodeGetParams)(handle, &node.emplace<CUDA_MEMCPY3D>());
  } else if (type == CU_GRAPH_NODE_TYPE_HOST) {
    instance.obstacle = "a node of the graph calls the host";
  } else if (type != CU_GRAPH_NODE_TYPE_EMPTY) {
    instance.obstacle = "a node of the graph is no kernel, copy or fill";
  }
  return CUDA_SUCCESS;
}

void Graphs::read_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, KernelNode& node) {
  node.function = launch.func != nullptr ? launch.func : reinterpret_cast<CUfunction>(launch.kern);
  node.context = launch.ctx;
  node.shape = {{launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                {launch.blockDimX, launch.blockDimY, launch.blockDimZ}};
  Bytes scratch;
  const ByteView packed =
      kernels_.find(node.function).pack(launch.kernelParams, launch.extra, scratch);
  node.arguments.assign(packed.begin(), packed.end());
}

CUresult Graphs::read_edges(CUgraph graph, Instance& instance) {
  static const auto get_edges = REPRISE_CUDA_IF_ANY(cuGraphGetEdges);
  if (get_edges == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  size_t count = 0;
  REPRISE_TRY_CUDA(get_edges(graph, nullptr, nullptr, nullptr, &count));
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> kinds(count);
  if (count != 0) REPRISE_TRY_CUDA(get_edges(graph, from.data(), to.data(), kinds.data(), &count));
  std::vector<GraphFootprint::Edge> edges;
  for (size_t i = 0; i < count; ++i) {
    const auto first = instance.numbers.find(from[i]);
    const auto second = instance.numbers.find(to[i]);
    if (first == instance.numbers.end() || second == instance.numbers.end()) continue;
    if (is_full_dependency(kinds[i])) edges.push_back({first->second, second->second});
  }
  instance.footprint = GraphFootprint(instance.nodes.size(), edges);
  return CUDA_SUCCESS;
}

void Graphs::set_kernel(CUgraphExec instance, CUgraphNode node,
                        const CUDA_KERNEL_NODE_PARAMS& launch) {
  const auto known = instances_.find(instance);
  if (known == instances_.end()) return;
  Instance& changed = known->second;
  changed.judgement.reset();
  const auto number = changed.numbers.find(node);
  if (number != changed.numbers.end()) {
    return read_kernel(launch, changed.nodes[number->second].emplace<KernelNode>());
  }
  // It is of the graph that was instantiated, and the driver does not say how it paired the nodes.
  changed.obstacle = "a node was changed after the graph was updated from another graph";
}

const Footprint& Graphs::footprint_of(Instance& graph, uint32_t number,
                                      const AllocationMap& allocations, bool wait) {
  const Node& node = graph.nodes[number];
  if (const auto* launch = std::get_if<KernelNode>(&node)) {
    Kernel& kernel = kernels_.find(launch->function);
    kernels_.refresh(kernel, wait);
    const Judgement& judgement =
        kernels_.judge(kernel, launch->context, launch->shape, launch->arguments);
    if (!judgement.footprint.bounded) {
      graph.fault_of_node = "the graph's node " + kernel.origin.name + ": " + judgement.reason();
      graph.awaits_summary = kernel.request != 0;
    }
    return judgement.footprint;
  }
  if (const auto* fill = std::get_if<FillOperation>(&node)) {
    trace(*fill, allocations, scratch_);
  } else if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node)) {
    trace(*copy, allocations, scratch_);
  } else {
    static const Footprint& nothing = *new Footprint{.bounded = true, .deterministic = true};
    return nothing;
  }
  if (!scratch_.bounded) {
    graph.fault_of_node = "a node of the graph copies or fills outside device allocations";
  }
  return scratch_;
}

std::string Graphs::name_of(const Instance& graph, uint32_t number) {
  const Node& node = graph.nodes[number];
  const auto* launch = std::get_if<KernelNode>(&node);
  const std::string what = launch != nullptr ? kernels_.find(launch->function).origin.name
                           : std::holds_alternative<FillOperation>(node) ? "a fill"
                                                                         : "a copy";
  return "node " + std::to_string(number) + " (" + what + ")";
}

const Judgement& Graphs::unknown(std::string_view reason) {
  unknown_.reason_parts = {reason};
  return unknown_;
}

const Judgement& Graphs::judge(CUgraphExec instance, const AllocationMap& allocations, bool wait) {
  if (updated_from_device_) return unknown("kernels may change the nodes of a graph");
  const auto known = instances_.find(instance);
  if (known == instances_.end()) return unknown("the graph's nodes were not read");
  Instance& graph = known->second;
  if (!graph.obstacle.empty()) return unknown(graph.obstacle);
  const std::pair generations(allocations.generation(), kernels_.generation());
  if (!graph.judgement || graph.generations != generations || graph.awaits_summary) {
    graph.generations = generations;
    graph.fault_of_node.clear();
    graph.awaits_summary = false;
    graph.judgement = graph.footprint.judge([&](uint32_t node) -> const Footprint& {
      return footprint_of(graph, node, allocations, wait);
    });
    if (const auto& blame = graph.footprint.blame()) {
      graph.blame = ": " + name_of(graph, blame->writer) + " writes";
      if (blame->reader) graph.blame += " what " + name_of(graph, *blame->reader) + " reads";
      graph.judgement->reason_parts[1] = graph.blame;
    }
  }
  return graph.fault_of_node.empty() ? *graph.judgement : unknown(graph.fault_of_node);
}

void Graphs::add_reachable(CUgraphExec instance, const AllocationMap& allocations,
                           std::vector<DeviceRange>& ranges) {
  const auto known = instances_.find(instance);
  if (known == instances_.end()) return;
  const auto add = [&](CUdeviceptr target) {
    if (const auto range = allocations.find(DeviceAddress{target})) ranges.push_back(*range);
  };
  for (const Node& node : known->second.nodes) {
    if (const auto* launch = std::get_if<KernelNode>(&node)) {
      kernels_.add_reachable(kernels_.find(launch->function), launch->arguments, ranges);
    } else if (const auto* fill = std::get_if<FillOperation>(&node)) {
      add(fill->to);
    } else if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node)) {
      add(copy->dstDevice);
    }
  }
}

}  // namespace reprise::interceptor
