#include "analysis/summary/conjecture.h"

#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

constexpr size_t kMaxValues = 32;

// Calls `visit` once for each node of the loop that the roots are computed from. It may add roots.
template <typename Visit>
void walk(Graph& graph, NodeId first_node, std::vector<NodeId>& roots, Visit&& visit) {
  std::set<NodeId> seen;
  while (!roots.empty()) {
    const NodeId id = roots.back();
    roots.pop_back();
    graph.spend();
    if (id < first_node || !graph.is_vague(id) || !seen.insert(id).second) continue;
    const Node node = graph[id];
    roots.insert(roots.end(), node.inputs().begin(), node.inputs().end());
    visit(id);
  }
}

}  // namespace

Conjectures::Conjectures(Graph& graph, NodeId first_node, const LoopSolution& solution,
                         uint32_t counter)
    : graph_(graph), first_node_(first_node), solution_(solution), counter_(counter) {
  if (graph[solution.counter].op != Op::kCounter) return;
  for (const CarriedValue& value : solution.unbounded) values_[value.placeholder] = &value;
  for (size_t before = 0; !values_.empty() && before != values_.size();) {
    before = values_.size();
    graph.spend(before);
    Invariants known(graph, first_node);
    for (const NodeId placeholder : solution.solved) known.add(placeholder);
    for (const auto& [placeholder, value] : values_) known.add(placeholder);
    std::erase_if(values_, [&](const auto& entry) { return !known.holds(entry.second->next); });
  }
  if (values_.size() > kMaxValues) values_.clear();
}

std::set<NodeId> Conjectures::needed_by(std::vector<NodeId> roots) {
  std::set<NodeId> needed;
  walk(graph_, first_node_, roots, [&](NodeId id) {
    const auto value = values_.find(id);
    if (value == values_.end()) return;
    needed.insert(id);
    roots.push_back(value->second->next);
  });
  return needed;
}

// Two changing numbers are seldom equal, so what happens when they are is left out.
void Conjectures::guess_without_events() {
  Substitution quiet;
  std::vector<NodeId> roots;
  roots.reserve(values_.size());
  for (const auto& [placeholder, value] : values_) roots.push_back(value->next);
  walk(graph_, first_node_, roots, [&](NodeId id) {
    if (graph_[id].op == Op::kEqual) quiet[id] = Graph::kFalse;
  });
  std::map<NodeId, NodeId> steps;
  Substitution fixed;
  for (const auto& [placeholder, value] : values_) {
    const NodeId change = graph_.subtract(graph_.substitute(value->next, quiet), placeholder);
    steps[placeholder] =
        Polynomial::exactly(graph_, graph_.low_bits(change, value->bits)).node(graph_);
    if (steps[placeholder] == Graph::kFalse) fixed[placeholder] = *value->initial;
  }
  Invariants invariants(graph_, first_node_);
  for (const auto& [placeholder, change] : steps) {
    const NodeId step = graph_.substitute(change, fixed);
    if (invariants.holds(step))
      courses_[placeholder] = {graph_.add(*values_[placeholder]->initial, step), step, true};
  }
}

// The first iteration often differs from the rest, as when it fills a pipeline.
void Conjectures::guess_by_differences() {
  Substitution first = solution_.solved_in(graph_.constant(0));
  Substitution second = solution_.solved_in(graph_.constant(1));
  for (const auto& [placeholder, value] : values_) first[placeholder] = *value->initial;
  for (const auto& [placeholder, value] : values_)
    second[placeholder] = graph_.substitute(value->next, first);
  for (const auto& [placeholder, value] : values_) {
    if (courses_.contains(placeholder)) continue;
    const NodeId third = graph_.substitute(value->next, second);
    courses_[placeholder] = {second[placeholder], graph_.subtract(third, second[placeholder])};
  }
}

Substitution Conjectures::in_iteration(NodeId k, const std::set<NodeId>& placeholders) {
  Substitution substitution = solution_.solved_in(k);
  for (const NodeId placeholder : placeholders) {
    const auto [second, step, from_the_first] = courses_.at(placeholder);
    const NodeId initial = *values_.at(placeholder)->initial;
    if (from_the_first) {
      substitution[placeholder] = graph_.add(initial, graph_.multiply(k, step));
      continue;
    }
    const NodeId later =
        graph_.add(second, graph_.multiply(graph_.add(k, graph_.constant(-1)), step));
    substitution[placeholder] = graph_.select(graph_.less({}, Graph::kFalse, k), later, initial);
  }
  return substitution;
}

std::optional<Conjectures::Split> Conjectures::split(const Event& event) {
  if (values_.empty() || event.access() == nullptr || event.access()->space != Space::kGeneric)
    return std::nullopt;
  const std::set<NodeId> needed = needed_by({event.address});
  if (needed.empty()) return std::nullopt;
  if (courses_.empty()) {
    guess_without_events();
    guess_by_differences();
  }
  const auto [entry, is_new] = splits_.try_emplace(needed);
  auto& [in_any_iteration, may_fail] = entry->second;
  if (is_new) {
    const NodeId last = graph_[solution_.counter].operands[0];
    const NodeId k = graph_.make({Op::kCounter, {}, 0, {last}, counter_});
    Substitution now = in_iteration(k, needed);
    Substitution next = in_iteration(graph_.add(k, Graph::kTrue), needed);
    NodeId follows = Graph::kTrue;
    for (const NodeId placeholder : needed) {
      const CarriedValue& value = *values_.at(placeholder);
      const NodeId left = graph_.substitute(value.next, now);
      follows = graph_.both(
          follows, graph_.truth(graph_.make(Op::kEqual, {value.bits}, left, next.at(placeholder))));
    }
    may_fail = graph_.both(graph_.less({}, k, last), graph_.opposite(follows));
    in_any_iteration = in_iteration(solution_.counter, needed);
    for (const auto& [id, bounded] : solution_.bounds) in_any_iteration.emplace(id, bounded);
  }
  // An address that grew too deep would lose its base.
  for (const NodeId placeholder : needed) {
    const uint32_t depth = graph_[in_any_iteration.at(placeholder)].depth;
    if (depth + graph_[event.address].depth > Graph::kMaxValueDepth) return std::nullopt;
  }
  return Split{&in_any_iteration, may_fail};
}

}  // namespace reprise::ir
