// Summaries of the kernels in one module image. Whatever is not understood gets an unknown
// summary that says why. The work for one kernel is bounded. Not thread-safe.
#pragma once

#include <memory>
#include <string_view>

#include "analysis/binary/disassembler.h"
#include "analysis/binary/loaded_code.h"
#include "analysis/footprint/kernel_summary.h"
#include "analysis/summary/argument_layout.h"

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

  // What the driver reports of a kernel.
  struct Loaded {
    binary::LoadedCode code;
    std::vector<binary::Cubin::Parameter> parameters;
    // Where the driver compiled PTX, a cubin that was assembled from that PTX will do.
    bool takes_sibling = false;
  };
  // False if summarize_sass() would find no cubin. Nothing is decompressed.
  [[nodiscard]] bool may_have_cubin(const Loaded& loaded) const;
  // From the cubin that runs, with the arguments where the driver has them. Fails only if the
  // disassembler does, which must be the same in every call.
  Result<KernelSummary> summarize_sass(std::string_view mangled_kernel, const Loaded& loaded,
                                       const binary::Disassembler& disassembler);

 private:
  struct State;
  explicit ModuleAnalysis(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace reprise
