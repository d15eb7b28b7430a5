#include "analysis/summary/lookup.h"

#include <numeric>

#include "analysis/summary/polynomial.h"

namespace reprise::ir {
namespace {

constexpr size_t kMaxTableEntries = 64;

NodeId choose_among(Graph& graph, NodeId distance, int64_t stride, std::span<const NodeId> values,
                    size_t first) {
  if (values.size() == 1) return values[0];
  const size_t half = values.size() / 2;
  const NodeId is_early =
      graph.less({}, distance, graph.constant(static_cast<int64_t>(first + half) * stride));
  const NodeId early = choose_among(graph, distance, stride, values.first(half), first);
  return graph.select(is_early, early,
                      choose_among(graph, distance, stride, values.subspan(half), first + half));
}

}  // namespace

NodeId look_up(Graph& graph, NodeId offset, const std::map<int64_t, NodeId>& entries, Type type,
               NodeId otherwise) {
  const Polynomial sum = Polynomial::exactly(graph, offset);
  int64_t start = 0;
  int64_t stride = 0;
  for (const auto& [factors, coefficient] : sum.terms()) {
    if (coefficient != static_cast<int32_t>(coefficient)) return otherwise;
    if (factors.empty()) start = coefficient;
    if (!factors.empty()) stride = std::gcd(stride, coefficient);
  }
  std::vector<NodeId> values;
  for (auto entry = entries.find(start);
       entry != entries.end() && !graph.is_vague(entry->second) && values.size() < kMaxTableEntries;
       entry = entries.find(entry->first + stride)) {
    if (stride == 0) return entry->second;
    values.push_back(entry->second);
  }
  const NodeId distance = (sum - Polynomial({}, start)).node(graph);
  // With an index that is not known, there is only a pointer's base to gain.
  if (values.empty() || (graph.is_vague(distance) && type.bits < 64)) return otherwise;
  const NodeId ragged = graph.make(Op::kRemainder, {}, distance, graph.constant(stride));
  NodeId is_entry =
      graph.less({}, distance, graph.constant(static_cast<int64_t>(values.size()) * stride));
  // Wrap-around keeps only a multiple of a power of two what it is.
  if ((stride & (stride - 1)) != 0)
    is_entry = graph.both(is_entry, graph.less({}, ragged, Graph::kTrue));
  // Any value is the first entry plus something, and in that form it has a base.
  const NodeId stray = graph.add(values[0], graph.opaque({.values = {otherwise}}));
  return graph.select(is_entry, choose_among(graph, distance, stride, values, 0), stray);
}

NodeId look_up_argument(Graph& graph, NodeId offset, const std::vector<Argument>& arguments,
                        Type type, NodeId otherwise) {
  const Polynomial sum = Polynomial::exactly(graph, offset);
  const auto fixed = sum.terms().find({});
  const uint64_t start = fixed != sum.terms().end() ? fixed->second : 0;
  const size_t size_bytes = type.bits / 8;
  std::map<int64_t, NodeId> fields;
  graph.spend(arguments.size() / 16);
  for (const Argument& argument : arguments) {
    if (start < argument.offset || start > UINT16_MAX) continue;
    for (uint64_t at = start; at + size_bytes <= argument.offset + argument.size_bytes;
         at += size_bytes) {
      const auto place = static_cast<int64_t>(at);
      fields[place] = graph.make({.op = Op::kArgument, .type = {type.bits}, .value = place});
      if (sum.constant() || fields.size() == 4 * kMaxTableEntries) break;
    }
  }
  return look_up(graph, offset, fields, type, otherwise);
}

}  // namespace reprise::ir
