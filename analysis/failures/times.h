// The times of a table's rows. What one cell leaves open (the order of a date, the decimal mark,
// the unit) is settled for the whole column, or refused.
#pragma once

#include <string>
#include <vector>

#include "analysis/failures/columns.h"
#include "analysis/failures/failure_trace.h"
#include "analysis/failures/table.h"

namespace reprise::failures {

struct Times {
  std::vector<double> seconds;  // Since the first, ascending.
  std::string reading;          // "dates", "days", ...
};

// Whether --time-unit and --date-order have values that exist.
Status check_time_flags(const TraceFlags& flags);

// Each of `failures`, of which there is one at least, must have a time. Other rows are evidence.
Result<Times> read_times(const Table& table, const TimeColumn& column, const Rows& failures,
                         const TraceFlags& flags);

}  // namespace reprise::failures
