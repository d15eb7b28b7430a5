#include "agent/memory/device_moves.h"

#include <algorithm>

namespace reprise {

std::vector<msg::DeviceMove> plan_moves(const std::vector<std::string>& then,
                                        std::vector<std::string> now) {
  std::vector<msg::DeviceMove> moves;
  if (now.size() < then.size()) return moves;
  moves.reserve(then.size());
  for (const std::string& uuid : then)
    moves.push_back({uuid, std::erase(now, uuid) != 0 ? uuid : ""});
  auto fresh = now.begin();
  for (msg::DeviceMove& move : moves) {
    if (move.to.empty()) move.to = *fresh++;
  }
  if (fresh == now.begin()) moves.clear();
  return moves;
}

}  // namespace reprise
