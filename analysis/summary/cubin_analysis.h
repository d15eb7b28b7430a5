// Summaries of the kernels in one cubin, from their machine code (SASS). Whatever is not
// understood gets an unknown summary that says why. The work for one kernel is bounded.
// Not thread-safe.
#pragma once

#include <map>

#include "analysis/binary/cubin.h"
#include "analysis/binary/disassembler.h"
#include "analysis/footprint/kernel_summary.h"

namespace reprise {

// From the kernel's part of a listing, as sass::split_listing gives it.
[[nodiscard]] KernelSummary summarize_listing(const binary::Cubin& cubin,
                                              const binary::Cubin::Kernel& kernel,
                                              std::string_view listing);

class CubinAnalysis {
 public:
  // Nothing is disassembled until a kernel is asked for.
  static Result<CubinAnalysis> of(Bytes cubin, binary::Disassembler disassembler);

  [[nodiscard]] const binary::Cubin& cubin() const { return cubin_; }

  // Disassembles these kernels of cubin() in one run, which is much quicker than a run for each.
  // Each listing is kept until its kernel is summarised.
  Status read_ahead(std::span<const binary::Cubin::Kernel* const> kernels);

  // For a kernel of cubin(). Fails only if the disassembler does, which another try may mend.
  Result<KernelSummary> summarize(const binary::Cubin::Kernel& kernel);

 private:
  CubinAnalysis(Bytes bytes, binary::Cubin cubin, binary::Disassembler disassembler)
      : bytes_(std::move(bytes)),
        cubin_(std::move(cubin)),
        disassembler_(std::move(disassembler)) {}

  Bytes bytes_;
  binary::Cubin cubin_;
  binary::Disassembler disassembler_;
  std::map<std::string, std::string> listings_;  // By kernel.
};

}  // namespace reprise
