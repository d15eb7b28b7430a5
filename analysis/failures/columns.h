// Which column of a table holds the time, going by names and by what the cells look like.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analysis/failures/table.h"

namespace reprise::failures {

struct TimeColumn {
  size_t column = 0;
  std::optional<size_t> clock;  // The time of day, if `column` holds days only.

  [[nodiscard]] std::string label(const Table& table) const;
};

// Whether a column of this name is about time, be it an instant or a duration.
bool speaks_of_time(std::string_view name);

// `wanted` is the value of --time-column.
Result<TimeColumn> choose_time_column(const Table& table, std::string_view wanted);

}  // namespace reprise::failures
