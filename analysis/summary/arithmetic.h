// Counts a kernel's floating-point operations, as expressions over its arguments and shape.
#pragma once

#include "analysis/binary/ptx.h"
#include "analysis/summary/ir.h"

namespace reprise::ir {

// For one thread. A fused multiply-add is two, and a function such as a square root is one.
[[nodiscard]] uint32_t float_operations(const ptx::Instruction& instruction);

// Not `known` if the kernel is too hard.
[[nodiscard]] Arithmetic count_operations(Kernel kernel);

}  // namespace reprise::ir
