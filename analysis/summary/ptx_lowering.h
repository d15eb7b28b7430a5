// PTX to IR. Calls are inlined.
#pragma once

#include "analysis/binary/ptx.h"
#include "analysis/summary/ir.h"

namespace reprise::ir {

// Throws NotUnderstood for any instruction that is not known, reachable or not.
[[nodiscard]] Kernel lower(const ptx::Module& module, const ptx::Function& kernel);

}  // namespace reprise::ir
