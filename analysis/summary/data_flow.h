// What values depend on, through registers and through memory.
#pragma once

#include <unordered_set>

#include "analysis/summary/read_back.h"

namespace reprise::ir {

using Nodes = std::unordered_set<NodeId>;

class DataFlow {
 public:
  // Makes what is loaded from shared and local memory depend on what is stored there. Without
  // `read_back`, every read of shared memory is taken to race.
  DataFlow(const Kernel& kernel, Graph& graph, const std::vector<Reference>& references,
           ReadBack* read_back);

  // The read may see what the launch has written to global memory.
  void note_read_back(const Reference& read);

  // Everything that the roots are computed from, and perhaps what only chooses between values.
  Nodes sources_of(std::vector<NodeId> roots, bool with_controls);
  [[nodiscard]] bool has_origin(const Nodes& nodes, Origin origin) const;
  // The condition under which scheduling may change what is computed from all these sources.
  NodeId scheduled(const Nodes& sources);

 private:
  struct Store {
    NodeId contents;
    std::vector<const Reference*> writes;
  };

  [[nodiscard]] std::optional<uint32_t> variable_of(const Reference& reference) const;
  void fill(NodeId contents, const Reference& write);
  NodeId racing(const Reference& read);

  const Kernel& kernel_;
  Graph& graph_;
  ReadBack* read_back_;
  NodeId global_;  // Depends on all that is written to global memory.
  bool has_aliases_ = false;
  // For each variable that is read, and for the reads that may be of any in a space.
  std::map<std::pair<Space, std::optional<uint32_t>>, Store> stores_;
  std::unordered_map<NodeId, std::vector<const Reference*>> shared_reads_;  // By what they load.
  std::map<const Reference*, NodeId> racing_;
};

}  // namespace reprise::ir
