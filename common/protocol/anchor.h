// An anchor is a checkpoint that a job could go back to with nothing but its directory, and without
// running a kernel. The store always keeps one, and the coordinator must agree on which.
#pragma once

#include <algorithm>
#include <span>

#include "common/protocol/image.h"

namespace reprise {

[[nodiscard]] inline bool is_anchor(msg::Tier tier, std::span<const msg::RankImage> ranks) {
  return tier == msg::Tier::kJob && std::ranges::none_of(ranks, &msg::RankImage::recipe_operations);
}

}  // namespace reprise
