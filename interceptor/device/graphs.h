// What each instance of a graph does when it is launched.
//
// The nodes are read back from the driver, so captured graphs and those built by hand are alike,
// and no node can be missed. Whatever is not understood makes the launch unknown. Under the
// device's turn.
#pragma once

#include <string>
#include <unordered_map>
#include <variant>

#include "analysis/footprint/graph_footprint.h"
#include "interceptor/device/kernels.h"
#include "interceptor/device/operation.h"

namespace reprise::interceptor {

class Graphs {
 public:
  explicit Graphs(Kernels& kernels) : kernels_(kernels) {}

  // The instance now runs what the graph holds at this moment.
  void load(CUgraphExec instance, CUgraph graph);
  void set_kernel(CUgraphExec instance, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& launch);
  // Until it is loaded again, we do not know what it runs.
  void forget(const void* instance) { instances_.erase(instance); }
  // A node has been captured that kernels may change, where we cannot see it.
  void note_updates_from_device() { updated_from_device_ = true; }

  // It waits for summaries only if told to. The result is valid until the next call.
  const Judgement& judge(CUgraphExec instance, const AllocationMap& allocations, bool wait);
  // Adds the memory that its nodes are given.
  void add_reachable(CUgraphExec instance, const AllocationMap& allocations,
                     std::vector<DeviceRange>& ranges);

 private:
  struct KernelNode {
    CUfunction function = nullptr;
    CUcontext context = nullptr;  // Null if the driver did not say.
    LaunchShape shape;
    Bytes arguments;
  };
  using Node = std::variant<std::monostate, KernelNode, FillOperation, CUDA_MEMCPY3D>;

  struct Instance {
    std::string obstacle;  // Why every launch is unknown. Empty if there is no such reason.
    std::vector<Node> nodes;
    std::unordered_map<CUgraphNode, uint32_t> numbers;
    GraphFootprint footprint;

    // The latest judgement, and the generations of allocations and kernels that it holds for.
    std::optional<Judgement> judgement;
    std::string blame;  // The end of its reason.
    std::pair<uint64_t, uint64_t> generations;
    std::string fault_of_node;  // Why that is unknown, if it is one node's doing.
    bool awaits_summary = false;
  };

  CUresult read_nodes(CUgraph graph, Instance& instance);
  CUresult read_node(CUgraphNode handle, Instance& instance);
  static CUresult read_edges(CUgraph graph, Instance& instance);
  void read_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, KernelNode& node);
  const Footprint& footprint_of(Instance& graph, uint32_t node, const AllocationMap& allocations,
                                bool wait);
  [[nodiscard]] std::string name_of(const Instance& graph, uint32_t node);
  const Judgement& unknown(std::string_view reason);

  Kernels& kernels_;
  std::unordered_map<const void*, Instance> instances_;
  bool updated_from_device_ = false;
  Footprint scratch_;
  Judgement unknown_;
};

}  // namespace reprise::interceptor
