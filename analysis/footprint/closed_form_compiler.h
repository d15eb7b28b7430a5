// Rewrites the guards and offsets of a summary as closed forms.
#pragma once

#include <optional>

#include "analysis/footprint/closed_form.h"

namespace reprise::expression {

// The accesses have one guard, and bit v of `variables` says that they use thread variable v. Empty
// if they have no closed form. Adds to the scalars. Each node that it looks at costs a unit of
// work.
[[nodiscard]] std::optional<ClosedForm> compile(const KernelSummary& summary,
                                                std::span<const uint32_t> accesses,
                                                uint64_t variables, Scalars& scalars,
                                                size_t& work_left);

}  // namespace reprise::expression
