// A kernel's instructions in the order of a program without calls, and its basic blocks.
#pragma once

#include "analysis/binary/sass.h"
#include "analysis/summary/control_flow.h"

namespace reprise::sass {

constexpr uint32_t kInstructionBytes = 16;

struct Stop {
  enum class Role : uint8_t {
    kNothing,
    kWork,
    kRoutine,  // A call of one of the compiler's routines that only compute, with their `body`.
    // The rest jump.
    kAlways,
    kBranch,   // If the instruction's conditions hold.
    kNoCall,   // If they do not.
    kReturn,   // To the instruction at `offset`.
    kCase,     // If that is where an indirect branch leads.
    kOutside,  // A call to another function, which the kernel is not followed beyond.
  };

  const Instruction* instruction = nullptr;
  Role role = Role::kWork;
  uint32_t offset = 0;
  bool is_in_long_division = false;
  std::vector<const Instruction*> body;
};

struct Flow {
  std::vector<Stop> stops;
  std::vector<ir::Block> blocks;  // Of those stops. The first is in no loop.
};

// It refers to the function. Throws NotUnderstood.
[[nodiscard]] Flow find_flow(const Function& function, std::string_view entry);

}  // namespace reprise::sass
