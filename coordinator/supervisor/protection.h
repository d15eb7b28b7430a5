// Chooses how a job is protected: by the fastest way that has passed its probes on this machine.
#pragma once

#include <string>

#include "common/protocol/job.h"
#include "coordinator/probes/prober.h"
#include "coordinator/supervisor/children.h"
#include "coordinator/supervisor/device_choice.h"
#include "coordinator/supervisor/job_directory.h"

namespace reprise {

struct Protection {
  std::string criu;  // Empty: re-execution only.
  msg::SaveMode save = msg::SaveMode::kDriver;
  Origin origin;
  std::string runtime;  // Empty for the installation's.
};

struct ProtectionRequest {
  const DeviceChoice& device;
  const JobIdentity& job;
  bool has_checkpoints;  // Then only the way in which they were made will do.
  bool probes;
};

// The path of a CRIU that has just dumped and restored a process here.
Result<std::string> working_criu();

// Says so if the result is less than was asked for. It means nothing once a stop has been asked
// for. A prober that it needed is left in `opened`.
Result<Protection> choose_protection(Children& children, const ProtectionRequest& request,
                                     std::optional<Prober>& opened);

}  // namespace reprise
