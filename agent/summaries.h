// Summarises kernels for the interceptor. A module is parsed once, and a kernel analysed once,
// however often the application starts again: they are remembered by content.
#pragma once

#include <map>
#include <string>

#include "analysis/summary/module_analysis.h"
#include "common/base/fd.h"
#include "common/protocol/rank.h"

namespace reprise {

class Summaries {
 public:
  // A KernelSummary as bytes. `image` is empty if this connection has sent it before.
  Bytes summarize(const msg::Summarize& request, const Fd& image);
  // The next connection numbers its images anew.
  void end_connection() { named_.clear(); }

 private:
  struct Module {
    ModuleAnalysis analysis;
    std::map<std::pair<std::string, int>, Bytes> kernels;
  };

  std::map<std::pair<uint64_t, uint64_t>, Module> by_hash_;
  std::map<uint64_t, Module*> named_;
};

}  // namespace reprise
