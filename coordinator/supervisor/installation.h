// Where the programs that Reprise runs, and that are not its own, are.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise {

// The absolute path of what `execvp` would run.
Result<std::string> find_program(const std::string& name);

// The one that came with Reprise, if one did, and else the system's.
Result<std::string> find_mpirun();

}  // namespace reprise
