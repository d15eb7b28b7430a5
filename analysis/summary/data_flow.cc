#include "analysis/summary/data_flow.h"

#include <algorithm>

namespace reprise::ir {

DataFlow::DataFlow(const Kernel& kernel, Graph& graph, const std::vector<Reference>& references,
                   ReadBack* read_back)
    : kernel_(kernel),
      graph_(graph),
      read_back_(read_back),
      global_(graph.opaque({Origin::kRacing})) {
  const auto is_dynamic = [](const Variable& it) {
    return it.space == Space::kShared && it.size_bytes == 0;
  };
  has_aliases_ = std::count_if(kernel.variables.begin(), kernel.variables.end(), is_dynamic) > 1;
  for (const Reference& read : references) {
    const bool is_shared = read.space == Space::kShared;
    if (!read.reads() || (!is_shared && read.space != Space::kLocal)) continue;
    const auto [store, is_new] = stores_.try_emplace({read.space, variable_of(read)});
    if (is_new)
      store->second.contents = graph.opaque({is_shared ? Origin::kExchanged : Origin::kCarried});
    for (const NodeId loaded : read.event->loaded) {
      graph.provenance(loaded).values.push_back(store->second.contents);
      if (is_shared) shared_reads_[loaded].push_back(&read);
    }
  }
  for (const Reference& write : references) {
    if (!write.writes()) continue;
    if (write.space == Space::kGeneric) fill(global_, write);
    const auto variable = variable_of(write);
    graph.spend(stores_.size() / 8);
    for (auto& [key, store] : stores_) {
      if (key.first != write.space || (variable && key.second && variable != key.second)) continue;
      fill(store.contents, write);
      store.writes.push_back(&write);
    }
  }
}

// All arrays of dynamic shared memory are the same bytes.
std::optional<uint32_t> DataFlow::variable_of(const Reference& reference) const {
  const bool is_alias =
      has_aliases_ && reference.variable && kernel_.variables[*reference.variable].size_bytes == 0;
  return is_alias ? std::nullopt : reference.variable;
}

void DataFlow::fill(NodeId contents, const Reference& write) {
  const Event& event = *write.event;
  graph_.spend(event.stored.size() + event.loops.size());
  Provenance& from = graph_.provenance(contents);
  from.values.insert(from.values.end(), event.stored.begin(), event.stored.end());
  from.controls.insert(from.controls.end(), {event.guard, event.address});
  for (const Loop& loop : event.loops) from.controls.push_back(loop.counter);
}

void DataFlow::note_read_back(const Reference& read) {
  for (const NodeId loaded : read.event->loaded)
    graph_.provenance(loaded).values.push_back(global_);
}

Nodes DataFlow::sources_of(std::vector<NodeId> roots, bool with_controls) {
  Nodes found;
  while (!roots.empty()) {
    const NodeId id = roots.back();
    roots.pop_back();
    graph_.spend();
    if (!graph_.is_vague(id) || !found.insert(id).second) continue;
    const Node node = graph_[id];
    if (node.op == Op::kDecide && !with_controls) continue;
    roots.insert(roots.end(), node.inputs().begin(), node.inputs().end());
    if (node.op != Op::kOpaque) continue;
    const Provenance& from = graph_.provenance(id);
    roots.insert(roots.end(), from.values.begin(), from.values.end());
    if (with_controls) roots.insert(roots.end(), from.controls.begin(), from.controls.end());
  }
  return found;
}

bool DataFlow::has_origin(const Nodes& nodes, Origin origin) const {
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](NodeId id) { return graph_.has_origin(id, origin); });
}

NodeId DataFlow::racing(const Reference& read) {
  const auto [entry, is_new] = racing_.try_emplace(&read, Graph::kTrue);
  if (is_new && read_back_ != nullptr && variable_of(read)) {
    const NodeId races = read_back_->racing(read, stores_.at({read.space, read.variable}).writes);
    if (races != read.guard) entry->second = races;
  }
  return entry->second;
}

NodeId DataFlow::scheduled(const Nodes& sources) {
  if (has_origin(sources, Origin::kScheduling) || has_origin(sources, Origin::kRacing))
    return Graph::kTrue;
  std::vector<NodeId> shared;
  std::vector<NodeId> relays;
  for (const NodeId id : sources) {
    if (shared_reads_.contains(id)) shared.push_back(id);
    if (graph_.has_origin(id, Origin::kExchanged) || graph_.has_origin(id, Origin::kCarried))
      relays.push_back(id);
  }
  if (shared.empty()) return Graph::kFalse;
  std::sort(shared.begin(), shared.end());
  // Whether a read races in one thread and iteration says nothing of what reaches another.
  const Nodes relayed = sources_of(relays, true);
  NodeId races = Graph::kFalse;
  for (const NodeId loaded : shared) {
    for (const Reference* read : shared_reads_.at(loaded)) {
      const NodeId condition = racing(*read);
      if (condition == Graph::kTrue || (condition != Graph::kFalse && relayed.contains(loaded)))
        return Graph::kTrue;
      races = graph_.either(races, condition);
    }
  }
  return races;
}

}  // namespace reprise::ir
