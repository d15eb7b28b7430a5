// What a kernel can reach: the functions it may call and the shared memory that they use.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "analysis/binary/ptx.h"

namespace reprise::exec {

// A function's index and that of one of its variables, or kModuleScope and a module variable's.
using VariableId = std::pair<uint32_t, uint32_t>;
constexpr uint32_t kModuleScope = UINT32_MAX;

struct Reach {
  std::vector<uint32_t> functions;  // Those with a body; callees first, the kernel last.
  bool is_recursive = false;
  std::map<VariableId, uint64_t> shared_offsets;
  uint64_t static_shared_bytes = 0;
  uint64_t dynamic_shared_offset = 0;
};

class CallGraph {
 public:
  // `module` must outlive the graph.
  explicit CallGraph(const ptx::Module& module);

  // An indirect call is taken to reach every function whose address the module takes.
  [[nodiscard]] Reach reach_of(uint32_t kernel) const;

 private:
  struct Uses {
    std::set<uint32_t> callees;
    std::set<VariableId> shared;
    bool calls_indirectly = false;
  };

  [[nodiscard]] const ptx::Variable& variable(VariableId id) const;
  void note(uint32_t function, const ptx::Operand& operand);
  void note_call(uint32_t function, const ptx::Instruction& call);
  void order_functions(uint32_t kernel, Reach& reach) const;
  void place_shared(Reach& reach) const;

  const ptx::Module& module_;
  std::vector<Uses> uses_;
  std::set<uint32_t> address_taken_;
};

}  // namespace reprise::exec
