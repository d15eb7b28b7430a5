// `reprise profile`: runs a command once for each level of the trace, and once with checkpoints.
#pragma once

#include "cli/report/report.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {

struct ProfileFlags {
  RunFlags run{.directory = "./reprise-profile"};
  std::string limit = "30s";
  std::string kernel_times = "auto";
  ReportFlags report;
};

// The status is that of the first run to fail, if one does.
Result<int> profile_command(const ProfileFlags& flags);

}  // namespace reprise::cli
