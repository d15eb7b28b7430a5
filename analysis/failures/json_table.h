// A table from JSON or JSON Lines, without a document in memory. Nested fields get dotted names.
#pragma once

#include <string_view>

#include "analysis/failures/table.h"

namespace reprise::failures {

bool looks_like_json(std::string_view text);

// The rows are the elements of an array, of the array that one object wraps, or a run of objects.
Result<Table> table_from_json(std::string_view text);

}  // namespace reprise::failures
