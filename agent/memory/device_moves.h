// Which GPU takes the place of which, when a rank is restored where some of its own are missing.
#pragma once

#include <string>
#include <vector>

#include "common/protocol/rank.h"

namespace reprise {

// None if all of `then` are among `now`, or if `now` has too few. Otherwise one for each of `then`:
// those that are still there stay, and the others take the new ones in order.
[[nodiscard]] std::vector<msg::DeviceMove> plan_moves(const std::vector<std::string>& then,
                                                      std::vector<std::string> now);

}  // namespace reprise
