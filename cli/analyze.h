// `reprise analyze`: lists a file's kernels, and when each is idempotent.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise::cli {

struct AnalyzeFlags {
  std::string file;
  std::string kernel;
  std::string arch;
  std::string analysis = "auto";
  std::string sample;
  std::string seed = "0";
  bool time = false;
  bool json = false;
};

// If only some of the file's modules can be read, it reports on those and then fails.
Result<int> analyze(const AnalyzeFlags& flags);

}  // namespace reprise::cli
