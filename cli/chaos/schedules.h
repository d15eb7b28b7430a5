// Which faults each run of a campaign gets. No I/O: the same arguments give the same schedules.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/chaos/chaos.h"

namespace reprise::cli::chaos {

// Faults as `run --inject` takes them.
using Schedule = std::vector<std::string>;

// The job, as an undisturbed run has shown it.
struct Target {
  uint32_t ranks = 1;
  uint64_t launches = 0;     // Of the mean rank.
  double start_seconds = 0;  // Until the application runs, on the clock of `after=`.
  double run_seconds = 0;
  bool has_phases = true;  // Of checkpoints and recoveries.
};

struct Draw {
  uint64_t seed = 0;
  uint64_t runs = 0;
  uint64_t most_faults = 0;  // In one run.
  std::vector<std::string> kinds;
};

[[nodiscard]] std::string kind_of(std::string_view fault);
[[nodiscard]] bool has_kind(const Schedule& schedule, std::string_view kind);
// Whether it can only come at a kernel launch.
[[nodiscard]] bool needs_launches(const std::string& kind);

// Those of --faults, or all that the other options leave a meaning.
Result<std::vector<std::string>> choose_kinds(const ChaosFlags& flags);

// Every kind leads a run before any leads a second. More runs leave the earlier ones as they were.
[[nodiscard]] std::vector<Schedule> draw_schedules(const Draw& draw, const Target& target);
// Successive stretches of a trace, whose failures came at the ascending `seconds`, until it ends.
[[nodiscard]] std::vector<Schedule> replay_trace(const Draw& draw, const Target& target,
                                                 std::vector<double> seconds);

}  // namespace reprise::cli::chaos
