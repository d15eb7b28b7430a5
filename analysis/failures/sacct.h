// What a table means if Slurm's sacct printed it: a job fails at its End, in one of five states,
// and its steps are not further failures.
#pragma once

#include <optional>
#include <vector>

#include "analysis/failures/failure_trace.h"
#include "analysis/failures/rows.h"

namespace reprise::failures {

struct Jobs {
  TimeColumn time;
  Selection selection;
  size_t count = 0;  // Failed or not.
};

// Nothing if the table is not sacct's. Conditions narrow the failed jobs or, if they are about
// the state, replace the five states.
Result<std::optional<Jobs>> read_sacct(const Table& table, const TraceFlags& flags,
                                       std::vector<Condition> conditions);

}  // namespace reprise::failures
