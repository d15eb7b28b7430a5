// Both an agent and its interceptor name devices by UUID, so both follow a move.
#pragma once

#include <algorithm>

#include "common/protocol/rank.h"

namespace reprise {

inline void follow(std::span<const msg::DeviceMove> moves, std::string& uuid) {
  const auto move = std::ranges::find(moves, uuid, &msg::DeviceMove::from);
  if (move != moves.end()) uuid = move->to;
}

}  // namespace reprise
