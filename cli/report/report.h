// `reprise report`: where a job's time and bytes went.
#pragma once

#include <optional>
#include <string>

#include "common/base/result.h"

namespace reprise::cli {

struct ReportFlags {
  bool json = false;
  // Files to write. An empty name is stdout.
  std::optional<std::string> page;
  std::optional<std::string> trace;
};

// Refuses files that could not be written, or that belong to the job.
Status check_report_flags(const std::string& directory, const ReportFlags& flags);
// Of a job's directory, or a profile's.
Result<int> report(const std::string& directory, const ReportFlags& flags);

}  // namespace reprise::cli
