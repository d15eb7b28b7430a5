// A table from delimited or aligned text. The dialect and the header are told from the first
// records; from the first row on, every line is a row, a comment or a repetition of the top.
#pragma once

#include <string_view>

#include "analysis/failures/table.h"

namespace reprise::failures {

Result<Table> table_from_delimited(std::string_view text);

}  // namespace reprise::failures
