// One launch of a protected job: its coordinator, those that take over from it, and its launcher.
#pragma once

#include "common/protocol/plan.h"
#include "coordinator/service/supervision.h"
#include "coordinator/supervisor/launcher.h"

namespace reprise {

struct ProtectedParts {
  std::string coordinator;
  std::string agent;
};

// A stop that we are asked for goes to the coordinator. Afterwards no process of the launch is left
// on any host. `launched` is set once the launcher has been started.
Result<coordinator::LaunchEnd> launch_protected(Children& children, const Launcher& launcher,
                                                const ProtectedParts& parts, const msg::Plan& plan,
                                                bool& launched);

// If a launch has left its address in the directory, waits until its agents on other hosts must
// have gone. The job has been claimed, so its coordinator cannot keep them alive.
void outwait_earlier_launch(Children& children, const std::string& job_directory);

}  // namespace reprise
