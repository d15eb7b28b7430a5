// The sizes that a kernel is launched with, in the order x, y, z.
#pragma once

#include <array>
#include <cstdint>

namespace reprise {

struct LaunchShape {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};

  bool operator==(const LaunchShape&) const = default;
};

}  // namespace reprise
