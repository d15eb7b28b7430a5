// A campaign's flags, checked. Whatever can be refused before the first run is refused here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/chaos/comparison.h"
#include "cli/chaos/schedules.h"
#include "common/base/types.h"

namespace reprise::cli::chaos {

struct Terms {
  uint32_t ranks = 0;
  Draw draw;
  std::vector<double> trace_seconds;
  std::optional<Clock::duration> limit;
  Comparison comparison;
};

// As each run will find, which for torchrun is not by -n.
[[nodiscard]] std::string ranks_of(const ChaosFlags& flags);
Result<Terms> terms_of(const ChaosFlags& flags);

}  // namespace reprise::cli::chaos
