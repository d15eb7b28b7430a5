// `reprise analyze`: lists a file's kernels, and when each is idempotent.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise::cli {

struct AnalyzeFlags {
  std::string file;
  std::string kernel;
  bool json = false;
};

// If only some of the file's modules can be read, it reports on those and then fails.
Result<int> analyze(const AnalyzeFlags& flags);

}  // namespace reprise::cli
