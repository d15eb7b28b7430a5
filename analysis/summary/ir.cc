#include "analysis/summary/ir.h"

namespace reprise::ir {

Uses uses_of(const Instruction& instruction) {
  Uses uses = std::visit(
      Overloaded{
          [](const Move& it) { return Uses{{it.from}, {it.to}}; },
          [](const Compute& it) { return Uses{{it.operands.begin(), it.operands.end()}, {it.to}}; },
          [](const MultiplyHigh& it) {
            return Uses{{it.operands.begin(), it.operands.end()}, {it.to}};
          },
          [](const Obscure& it) { return Uses{it.sources, {it.to}}; },
          [](const Broadcast& it) {
            return Uses{{it.predicate, it.value, it.lane, it.otherwise}, {it.to}};
          },
          [](const AddressOf& it) { return Uses{{}, {it.to}}; },
          [](const MakeGeneric& it) { return Uses{{it.address}, {it.to}}; },
          [](const Access& it) {
            Uses all{it.stored, it.loaded};
            all.read.push_back(it.address);
            for (const auto& [offset, holder] : it.elements_by_offset)
              all.read.emplace_back(holder);
            return all;
          },
          [](const Barrier&) { return Uses{}; }, [](const Jump&) { return Uses{}; }},
      instruction.action);
  if (instruction.guard) uses.read.emplace_back(*instruction.guard);
  return uses;
}

Register Kernel::new_register(Type type) {
  registers.push_back(type);
  return {static_cast<uint32_t>(registers.size() - 1)};
}

std::string Kernel::describe(Site site) const {
  const std::string& source = sources[site.source];
  return place_in(listing, site.line) + (source.empty() ? "" : " (" + source + ")");
}

}  // namespace reprise::ir
