#include "analysis/summary/arithmetic.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "analysis/summary/promotion.h"
#include "analysis/summary/publisher.h"
#include "analysis/summary/tracer.h"

namespace reprise::ir {
namespace {

constexpr size_t kMaxNodes = 4096;
constexpr uint32_t kLanes = 32;

// A warp shares the product of an m by k and a k by n matrix.
uint32_t matrix_operations(const ptx::Instruction& instruction) {
  for (const std::string& modifier : instruction.modifiers) {
    unsigned m = 0;
    unsigned n = 0;
    unsigned k = 0;
    if (std::sscanf(modifier.c_str(), "m%3un%3uk%3u", &m, &n, &k) == 3)
      return 2 * m * n * k / kLanes;
  }
  return 0;
}

}  // namespace

uint32_t float_operations(const ptx::Instruction& instruction) {
  static const std::set<std::string_view> kSingle{"add", "sub",  "mul",   "div", "min",
                                                  "max", "sqrt", "rsqrt", "rcp", "ex2",
                                                  "lg2", "sin",  "cos",   "tanh"};
  const auto has_any = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::any_of(types, [&](std::string_view it) { return instruction.has(it); });
  };
  const uint32_t elements = has_any({"f16x2", "bf16x2", "f32x2"})    ? 2
                            : has_any({"f16", "bf16", "f32", "f64"}) ? 1
                                                                     : 0;
  const std::string& opcode = instruction.opcode;
  if (elements == 0) return 0;
  if (opcode == "mma" || (opcode == "wmma" && instruction.has("mma")))
    return matrix_operations(instruction);
  return elements * (opcode == "fma" || opcode == "mad" ? 2 : kSingle.contains(opcode));
}

Arithmetic count_operations(Kernel kernel) try {
  Arithmetic arithmetic{.known = true};
  if (std::ranges::all_of(kernel.instructions, [](const auto& it) { return it.operations == 0; }))
    return arithmetic;
  promote_local_variables(kernel);
  Graph graph;
  const std::vector<Event> events = trace_operations(kernel, graph);
  Publisher nodes(graph, arithmetic.nodes, kMaxNodes);
  std::map<std::pair<NodeId, std::vector<NodeId>>, uint32_t> totals;
  for (const Event& event : events) {
    std::vector<NodeId> counters;
    counters.reserve(event.loops.size());
    for (const Loop& loop : event.loops) counters.push_back(nodes.publish(loop.counter));
    totals[{nodes.publish(event.guard), counters}] += event.instruction->operations;
  }
  for (const auto& [where, operations] : totals)
    arithmetic.terms.push_back({where.first, operations, where.second});
  return arithmetic;
} catch (const NotUnderstood&) {
  return {};
}

}  // namespace reprise::ir
