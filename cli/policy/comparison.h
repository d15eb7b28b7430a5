// The result of `reprise policy eval` as JSON, and the table and plot that are made from that.
#pragma once

#include "cli/report/document.h"

namespace reprise::cli {

[[nodiscard]] std::string comparison_text(const Document& comparison);
[[nodiscard]] std::string comparison_svg(const Document& comparison);

}  // namespace reprise::cli
