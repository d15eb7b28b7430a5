// `reprise ls --needs`: what a job's newest checkpoint needs in order to restore.
#pragma once

#include "cli/verbs.h"

namespace reprise::cli {

// Looks for each file on this host, and gives 1 if one is not as it was.
Result<int> list_needs(const VerbFlags& flags);

}  // namespace reprise::cli
