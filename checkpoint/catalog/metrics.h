// A job's totals in Prometheus's text format. docs/operating.md lists them.
#pragma once

#include <string>

#include "checkpoint/catalog/job_history.h"

namespace reprise {

// `directory` labels every sample, so that the files of several jobs can be collected together.
[[nodiscard]] std::string format_metrics(const JobHistory& history, const std::string& directory,
                                         bool running, double unix_seconds);

}  // namespace reprise
