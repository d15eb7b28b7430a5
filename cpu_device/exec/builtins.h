// The functions that a device supplies to PTX: vprintf and __assertfail.
#pragma once

#include <string_view>

#include "cpu_device/exec/code.h"

namespace reprise::exec {

// The handler for a call from `site`, which it expects to find at Code::call_sites[immediate].
// Null if there is no such function, or if it does not take those parameters.
[[nodiscard]] Handler find_builtin(std::string_view name, const Frame& site);

// Whether the parameters and results of the two have the same sizes.
[[nodiscard]] bool signatures_match(const Frame& a, const Frame& b);

}  // namespace reprise::exec
