// Summaries of the kernels in one module image. It never fails: whatever is not understood gets
// an unknown summary that says why. The work for one kernel is bounded. Not thread-safe.
#pragma once

#include <memory>
#include <string_view>

#include "analysis/footprint/kernel_summary.h"

namespace reprise {

class ModuleAnalysis {
 public:
  // Copies `image`: a fatbin, a cubin or PTX text. Nothing is parsed until a kernel is asked for.
  static ModuleAnalysis of(ByteView image);
  ModuleAnalysis(ModuleAnalysis&&) noexcept;
  ModuleAnalysis& operator=(ModuleAnalysis&&) noexcept;
  ~ModuleAnalysis();

  // `ptx_target` is the kernel's CU_FUNC_ATTRIBUTE_PTX_VERSION, such as 75. PTX for another
  // target may be another program, and is never used.
  KernelSummary summarize(std::string_view mangled_kernel, int ptx_target);

 private:
  struct State;
  explicit ModuleAnalysis(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace reprise
