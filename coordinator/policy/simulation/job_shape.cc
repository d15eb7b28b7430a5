#include "coordinator/policy/simulation/job_shape.h"

namespace reprise::policy {

JobCosts JobShape::costs() const {
  const auto cost = [&](Position position, Level level) {
    const double save_seconds = position.stored * whole_seconds[level];
    return CutCost{fixed_seconds + waited_share * save_seconds, fixed_seconds + save_seconds,
                   position.loaded * whole_seconds[level]};
  };
  std::vector<ByLevel<CutCost>> along;
  along.reserve(positions.size());
  for (const Position& at : positions)
    along.push_back({cost(at, kLocal), cost(at, kPartner), cost(at, kJob)});
  return {along,
          step_seconds,
          {whole_seconds[kLocal] != 0, whole_seconds[kPartner] != 0, true},
          cost({anchor_stored, 1}, kJob)};
}

// The shares are `device_bytes`, and all but `regenerable_bytes`, over `allocated_bytes`. No
// staging memory would hold a save of this size, so the job waits for all of it.
JobShape reference_shape() {
  constexpr double kGigabytes = 60;
  return {.positions = {{0.2255, 0.913},
                        {0.2255, 0.913},
                        {0.2255, 0.913},
                        {0.1821, 0.740},
                        {0.1821, 0.740},
                        {0.1767, 0.718},
                        {0.0999, 0.544},
                        {0.0999, 0.411},
                        {0.0999, 0.411},
                        {0.0999, 0.411},
                        {0.0999, 0.411}},
          .anchor_stored = 0.6918,
          .step_seconds = 2,
          .whole_seconds = {kGigabytes / 5, kGigabytes / 2, kGigabytes / 0.5}};
}

}  // namespace reprise::policy
