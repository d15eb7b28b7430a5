// IR to summary: finds the pointer behind each access, and what each write depends on.
#pragma once

#include "analysis/summary/ir.h"

namespace reprise::ir {

// Throws NotUnderstood.
[[nodiscard]] KernelSummary summarize(Kernel kernel);

}  // namespace reprise::ir
