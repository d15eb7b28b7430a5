// What one rank's device memory holds along a step, from one window of its profile.
#pragma once

#include "common/protocol/trace.h"

namespace reprise::profile {

// `launches` and `effects` are in the order of issue, and the effects begin with the allocations
// that were there. The result has no names, and no positions if there is no step. `known` is the
// shape that was found before.
[[nodiscard]] msg::StepShape shape_of(std::span<const msg::Span> launches,
                                      std::span<const msg::MemoryEffect> effects,
                                      const msg::StepShape& known, uint64_t chunk_bytes);

}  // namespace reprise::profile
