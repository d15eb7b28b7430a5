// Moves a summary from one layout of its kernel's arguments to another. They differ where an
// argument is aligned to more than 16 bytes, since a cubin aligns it within its constant bank.
#pragma once

#include "analysis/binary/cubin.h"
#include "analysis/footprint/kernel_summary.h"

namespace reprise {

using ArgumentLayout = std::span<const binary::Cubin::Parameter>;

// Arguments are paired by their numbers. The result is unknown unless both layouts have the same
// sizes, and each value that it reads stays in one piece. Tensors' bounds come past the end of
// `to`.
[[nodiscard]] KernelSummary with_layout(KernelSummary summary, ArgumentLayout from,
                                        ArgumentLayout to);

}  // namespace reprise
