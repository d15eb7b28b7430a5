// The kernels of a recording as machine code. Cubins and listings are kept in the recording's
// folder, under `sass`.
#pragma once

#include "bench/compiled_ptx.h"
#include "bench/recorded_launches.h"

namespace reprise::bench {

struct RecordedSass {
  // By the path of the PTX, and then by kernel.
  std::map<std::string, std::map<std::string, CompiledKernel>> kernels;
  // What ptxas said of the PTX that it did not accept, by its path.
  std::map<std::string, std::string> rejections;

  static Result<RecordedSass> of(const std::string& folder,
                                 const std::vector<RecordedLaunch>& launches, Target target);
};

}  // namespace reprise::bench
