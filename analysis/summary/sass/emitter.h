// Writes a machine's steps out as IR, with the terms that they need, each where it is first known.
#pragma once

#include "analysis/summary/sass/machine.h"

namespace reprise::sass {

// A basic block as the machine went through it. It has no steps if it is never reached.
struct Visit {
  struct Way {
    uint32_t from = 0;
    Registers registers;
  };

  std::vector<Way> ways;    // By which it is reached, in the order in which phis number them.
  uint32_t first_step = 0;  // Which does nothing, and is the home of its phis.
  uint32_t end_step = 0;
  Term jumps = Terms::kFalse;
  std::optional<uint32_t> jump;
  std::optional<uint32_t> next;
};

// The visits are in the order of the steps.
[[nodiscard]] ir::Kernel emit(Machine& machine, const std::vector<Visit>& visits);

}  // namespace reprise::sass
