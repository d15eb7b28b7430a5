#include "analysis/summary/cubin_analysis.h"

#include <algorithm>

#include "analysis/summary/sass/lowering.h"
#include "analysis/summary/summarize.h"

namespace reprise {
namespace {

KernelSummary::Atomics atomics_of(const sass::Function& function) {
  using Atomics = KernelSummary::Atomics;
  Atomics atomics = Atomics::kWithinDevice;
  for (const sass::Instruction& it : function.instructions) {
    if ((it.opcode.starts_with("ATOM") || it.opcode.starts_with("RED")) && it.has("SYS"))
      return Atomics::kSystemWide;
    // What it calls is not in the listing.
    if (it.opcode == "CALL" && !it.has("REL")) atomics = Atomics::kUnseen;
  }
  return atomics;
}

}  // namespace

KernelSummary summarize_listing(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel,
                                std::string_view listing) {
  const Result<sass::Function> function = sass::parse(listing);
  if (!function) return KernelSummary::unknown(function.error().text());
  KernelSummary summary = ir::summarize([&] { return sass::lower(cubin, kernel, *function); });
  summary.atomics = atomics_of(*function);
  // One that is understood calls nothing but the handler of assertions.
  if (summary.unknown_reason.empty() && summary.atomics == KernelSummary::Atomics::kUnseen)
    summary.atomics = KernelSummary::Atomics::kWithinDevice;
  return summary;
}

Result<CubinAnalysis> CubinAnalysis::of(Bytes cubin, binary::Disassembler disassembler) {
  binary::Cubin parsed = REPRISE_TRY(binary::Cubin::parse(cubin));
  return CubinAnalysis(std::move(cubin), std::move(parsed), std::move(disassembler));
}

Status CubinAnalysis::read_ahead(std::span<const binary::Cubin::Kernel* const> kernels) {
  std::vector<uint32_t> symbols;
  for (const binary::Cubin::Kernel* kernel : kernels) {
    if (!listings_.contains(kernel->name)) symbols.push_back(kernel->symbol);
  }
  if (symbols.empty()) return {};
  listings_.merge(sass::split_listing(REPRISE_TRY(disassembler_.list(bytes_, symbols))));
  return {};
}

Result<KernelSummary> CubinAnalysis::summarize(const binary::Cubin::Kernel& kernel) {
  REPRISE_TRY(read_ahead(std::array{&kernel}));
  const auto listing = listings_.extract(kernel.name);
  return summarize_listing(cubin_, kernel, listing ? listing.mapped() : std::string_view());
}

}  // namespace reprise
