#include "coordinator/policy/young_daly.h"

#include <algorithm>
#include <cmath>

namespace reprise::policy {

Seconds mean_time_between_failures(const Observations& seen) {
  return (kPriorTimeBetweenFailures + seen.run_time) / static_cast<double>(1 + seen.failures);
}

Seconds young_daly_interval(const Observations& seen) {
  if (!seen.checkpoint_cost) return kFirstInterval;
  const double cost = seen.checkpoint_cost->count();
  const double mean = mean_time_between_failures(seen).count();
  // Daly's first-order form. It holds while the cost is small beside the mean.
  const double interval = cost < mean / 2 ? std::sqrt(2 * cost * mean) - cost : mean;
  return Seconds(std::max(interval, 1.0));
}

}  // namespace reprise::policy
