// Holds Region, StreamOrder and GraphFootprint to their guarantees, on real executions.
//
// A sequence of operations is divided into regions as the interceptor would divide it. Each region
// is then run in an order that its streams allow, with operations cut short and later ones running
// on what those left. Its copies are put back, it is replayed, and memory must be as if
// undisturbed.
#pragma once

#include <variant>

#include "analysis/footprint/graph_footprint.h"
#include "analysis/footprint/region.h"
#include "tests/soundness/checker.h"

namespace reprise::soundness {

struct Copy {
  DeviceRange to;
  DeviceRange from;  // As long, and elsewhere.
};

struct Fill {
  DeviceRange to;
  std::byte value{};
};

using Work = std::variant<KernelLaunch, Copy, Fill>;

struct Operation {
  std::vector<Work> nodes;                  // Several make a graph.
  std::vector<GraphFootprint::Edge> edges;  // Each to a later node.
  size_t stream = 0;
  // An earlier operation that an event puts before this one.
  std::optional<size_t> awaited;
};

constexpr size_t kStreams = 3;

// A bug to plant in the keeping of regions.
struct RegionTampering {
  std::function<void(Region::Plan&)> plan;
  bool ignores_races = false;
  bool chains_nodes = false;
};

struct RegionOptions {
  uint64_t seed = 1;
  uint64_t undo_budget_bytes = UINT64_MAX;
  uint64_t close_cost_bytes = UINT64_MAX;
  unsigned disturbances = 2;  // Of each region.
  uint64_t max_steps = UINT64_MAX;
  RegionTampering tampering;
};

struct RegionTally {
  uint64_t regions = 0;
  uint64_t operations = 0;  // In regions.
  uint64_t graphs = 0;      // Among those.
  uint64_t idempotent_graphs = 0;
  uint64_t unprotected_operations = 0;
  uint64_t regions_on_several_streams = 0;
  uint64_t copied_bytes = 0;
  uint64_t skipped_bytes = 0;
  uint64_t replays = 0;
};

// Runs it to its end, in the ordinary order.
exec::Observation perform(const Subject& subject, const Work& work, Memory& memory,
                          uint64_t max_steps);

// Undisturbed, every operation must complete. Adds to `tally`.
[[nodiscard]] std::vector<Violation> check_regions(Subject& subject,
                                                   const std::vector<Operation>& operations,
                                                   const Memory& memory,
                                                   const RegionOptions& options,
                                                   RegionTally& tally);

}  // namespace reprise::soundness
