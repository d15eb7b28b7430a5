// Which rows of a table are failures: those that the user names, or that a column marks as such.
#pragma once

#include <string>
#include <vector>

#include "analysis/failures/columns.h"
#include "analysis/failures/table.h"

namespace reprise::failures {

struct Selection {
  Rows failures;        // One at least.
  std::string reading;  // What they have in common. Empty if they are all rows.
};

// The --where flags about one column, which a row meets with any of the values.
struct Condition {
  size_t column;
  std::vector<std::string> values;
};

Result<std::vector<Condition>> parse_conditions(const Table& table,
                                                const std::vector<std::string>& where);

// Those of `rows` that meet all conditions. It is an error if none does.
Result<Selection> select_where(const Table& table, Rows rows,
                               const std::vector<Condition>& conditions);

Result<Selection> select_failures(const Table& table, const TimeColumn& time,
                                  const std::vector<Condition>& conditions);

}  // namespace reprise::failures
