// Launches a job again and again until it ends, leaving out the hosts that fail it.
#pragma once

#include "coordinator/supervisor/attendance.h"
#include "coordinator/supervisor/site.h"

namespace reprise {

// The plan lacks only what is new for each launch. The end is never kLost: a job that cannot go on
// here is stopped, by a loss. `launched` is set once a launcher has been started.
Result<coordinator::LaunchEnd> launch_until_ended(Children& children, Site& site,
                                                  const ProtectedParts& parts, msg::Plan plan,
                                                  bool& launched);

}  // namespace reprise
