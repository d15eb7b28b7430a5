#include "cpu_device/exec/reach.h"

#include <algorithm>

namespace reprise::exec {

using Kind = ptx::Operand::Kind;

CallGraph::CallGraph(const ptx::Module& module) : module_(module), uses_(module.functions.size()) {
  for (const ptx::Variable& variable : module.variables) {
    for (const ptx::Relocation& relocation : variable.relocations) {
      if (relocation.target.kind == Kind::kFunction) address_taken_.insert(relocation.target.index);
    }
  }
  for (uint32_t function = 0; function < uses_.size(); ++function) {
    for (const ptx::Instruction& instruction : module.functions[function].instructions) {
      if (instruction.opcode == "call") {
        note_call(function, instruction);
      } else {
        for (const ptx::Operand& operand : instruction.operands) note(function, operand);
      }
    }
  }
  for (Uses& uses : uses_) {
    if (uses.calls_indirectly) uses.callees.insert(address_taken_.begin(), address_taken_.end());
    std::erase_if(uses.callees, [&](uint32_t callee) {
      return !module.functions[callee].has_body || module.functions[callee].is_kernel;
    });
  }
}

const ptx::Variable& CallGraph::variable(VariableId id) const {
  const auto [scope, index] = id;
  return scope == kModuleScope ? module_.variables[index]
                               : module_.functions[scope].variables[index];
}

void CallGraph::note(uint32_t function, const ptx::Operand& operand) {
  for (const ptx::Operand& element : operand.elements) note(function, element);
  if (operand.kind == Kind::kFunction) address_taken_.insert(operand.index);
  if (operand.kind == Kind::kVariable || operand.kind == Kind::kModuleVariable) {
    const VariableId id{operand.kind == Kind::kVariable ? function : kModuleScope, operand.index};
    if (variable(id).space == ptx::Space::kShared) uses_[function].shared.insert(id);
  }
}

void CallGraph::note_call(uint32_t function, const ptx::Instruction& call) {
  for (const ptx::Operand& operand : call.operands) {
    if (operand.kind == Kind::kFunction) uses_[function].callees.insert(operand.index);
    if (operand.kind == Kind::kRegister) uses_[function].calls_indirectly = true;
  }
}

void CallGraph::order_functions(uint32_t kernel, Reach& reach) const {
  std::map<uint32_t, bool> is_finished = {{kernel, false}};
  std::vector path = {std::pair(kernel, uses_[kernel].callees.begin())};
  while (!path.empty()) {
    auto& [function, next] = path.back();
    if (next == uses_[function].callees.end()) {
      is_finished[function] = true;
      reach.functions.push_back(function);
      path.pop_back();
      continue;
    }
    const uint32_t callee = *next++;
    const auto [seen, is_new] = is_finished.emplace(callee, false);
    if (is_new) {
      path.emplace_back(callee, uses_[callee].callees.begin());
    } else if (!seen->second) {
      reach.is_recursive = true;
    }
  }
}

void CallGraph::place_shared(Reach& reach) const {
  std::set<VariableId> used;
  for (const uint32_t function : reach.functions) {
    used.insert(uses_[function].shared.begin(), uses_[function].shared.end());
  }
  uint32_t dynamic_alignment = 16;
  for (const VariableId& id : used) {
    const ptx::Variable& shared = variable(id);
    if (shared.size_bytes == 0) {
      dynamic_alignment = std::max(dynamic_alignment, shared.alignment);
    } else {
      reach.shared_offsets[id] = round_up(reach.static_shared_bytes, shared.alignment);
      reach.static_shared_bytes = reach.shared_offsets[id] + shared.size_bytes;
    }
  }
  reach.dynamic_shared_offset = round_up(reach.static_shared_bytes, dynamic_alignment);
  for (const VariableId& id : used) reach.shared_offsets.emplace(id, reach.dynamic_shared_offset);
}

Reach CallGraph::reach_of(uint32_t kernel) const {
  Reach reach;
  order_functions(kernel, reach);
  place_shared(reach);
  return reach;
}

}  // namespace reprise::exec
