// The basic blocks and loops of a kernel.
#pragma once

#include "analysis/summary/ir.h"

namespace reprise::ir {

struct Block {
  uint32_t begin = 0;
  uint32_t end = 0;
  std::optional<uint32_t> jump;  // Where its last instruction may jump to.
  std::optional<uint32_t> next;  // Where it may run on to.
  // If it is the header of a loop, the blocks of that loop in order, itself included.
  std::vector<uint32_t> loop;
};

// The reachable blocks, the entry first. An edge leads to a later block, or else to the header of
// a loop that holds it. Throws NotUnderstood for a loop with two ways in,
// and for loops nested so deeply that following them could exhaust the stack.
[[nodiscard]] std::vector<Block> find_blocks(const Kernel& kernel);

}  // namespace reprise::ir
