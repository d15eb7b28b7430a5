// Lowers the PTX instructions that touch memory or convert addresses.
#pragma once

#include "analysis/summary/ptx_emitter.h"

namespace reprise::ir {

// False, with nothing emitted, for an instruction that is not modelled.
[[nodiscard]] bool lower_memory(const ptx::Instruction& instruction, Emitter& emitter);

}  // namespace reprise::ir
