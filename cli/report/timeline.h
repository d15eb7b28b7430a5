// A job's spans as lanes, for a page or another program to draw.
#pragma once

#include <cstdio>

#include "cli/report/job_profile.h"

namespace reprise::cli {

// In the JSON format of Chrome's traces, which Perfetto opens.
void write_perfetto_trace(const JobProfile& job, std::FILE* out);

// One page that needs no other file. `report` is the JSON of the whole report.
void write_page(const JobProfile& job, const std::string& report, std::FILE* out);

}  // namespace reprise::cli
