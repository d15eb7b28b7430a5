// Reads the times of failures from a log as operators have it. No I/O.
//
// Another spelling of the same log gives the same trace. What could be read in two ways is refused,
// with the line, the value, and the flag that settles it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::failures {

inline constexpr uint64_t kMostTraceBytes = kGiB;

// As the user wrote them. Empty: to be found in the log.
struct TraceFlags {
  std::string time_column;         // --time-column: a name, or a number from 1.
  std::string time_unit;           // --time-unit, of times that are numbers.
  std::string date_order;          // --date-order: dmy or mdy.
  std::vector<std::string> where;  // --where COLUMN=VALUE: the rows that are failures.
};

struct FailureTrace {
  // Since the first of them, ascending. Failures at one instant all stand here.
  std::vector<double> seconds;
  uint64_t rows = 0;  // That hold an event, be it a failure or not. Of sacct: jobs, not steps.
  // For people: the column, unit and rows that were taken. It names neither separator nor line.
  std::string reading;
};

// A trace has at least one failure.
Result<FailureTrace> parse_trace(std::string_view contents, const TraceFlags& flags);

}  // namespace reprise::failures
