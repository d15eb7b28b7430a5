// Lowers the PTX instructions that touch only registers.
#pragma once

#include "analysis/summary/ptx_emitter.h"

namespace reprise::ir {

// False, with nothing emitted, unless the opcode is known to touch only registers.
[[nodiscard]] bool lower_arithmetic(const ptx::Instruction& instruction, Emitter& emitter);

}  // namespace reprise::ir
