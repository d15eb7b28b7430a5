// `reprise doctor`: tests this machine, and says what to fix.
#pragma once

#include <string>

#include "cli/verbs.h"

namespace reprise::cli {

struct DoctorFlags {
  std::string device = "auto";
  std::string timeout = "90s";
};

// 0 if a job can be protected by checkpoints here, and 1 if not. It keeps its findings for `run`.
Result<int> doctor(const VerbFlags& verb, const DoctorFlags& flags);

}  // namespace reprise::cli
