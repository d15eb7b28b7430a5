// IR to summary: finds the pointer behind each access, and what each write depends on.
#pragma once

#include <functional>

#include "analysis/summary/ir.h"

namespace reprise::ir {

// Of the kernel that `lower` gives, with its arithmetic. Unknown if that throws NotUnderstood.
[[nodiscard]] KernelSummary summarize(const std::function<Kernel()>& lower);

}  // namespace reprise::ir
