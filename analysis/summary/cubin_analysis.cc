#include "analysis/summary/cubin_analysis.h"

namespace reprise {

Result<CubinAnalysis> CubinAnalysis::of(Bytes cubin, binary::Disassembler disassembler) {
  binary::Cubin parsed = REPRISE_TRY(binary::Cubin::parse(cubin));
  return CubinAnalysis(std::move(cubin), std::move(parsed), std::move(disassembler));
}

Status CubinAnalysis::read_ahead(std::span<const binary::Cubin::Kernel* const> kernels) {
  std::vector<uint32_t> symbols;
  for (const binary::Cubin::Kernel* kernel : kernels) symbols.push_back(kernel->symbol);
  REPRISE_TRY(disassembler_.list(bytes_, symbols));
  return {};
}

Result<KernelSummary> CubinAnalysis::summarize(const binary::Cubin::Kernel& kernel) {
  REPRISE_TRY(read_ahead(std::array{&kernel}));
  return KernelSummary::unknown("its machine code is not lowered");
}

}  // namespace reprise
