// The files that `--summary` and `--verdicts` name. They are written in place, so either may be a
// pipe or a device.
#pragma once

#include <string>

#include "checkpoint/catalog/job_history.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise {

// Changes nothing.
Status check_report_files(const RunFlags& flags);

Status write_report_files(const RunFlags& flags, const std::string& job_directory, uint32_t ranks,
                          const JobHistory& history);

}  // namespace reprise
