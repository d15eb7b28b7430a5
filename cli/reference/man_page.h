// The page reprise(1), in roff.
#pragma once

#include <string>

#include "cli/reference/outline.h"

namespace reprise::cli::reference {

std::string man_page(const Outline& outline);

}  // namespace reprise::cli::reference
