#include "analysis/summary/module_analysis.h"

namespace reprise {

struct ModuleAnalysis::State {};

ModuleAnalysis::ModuleAnalysis(std::unique_ptr<State> state) : state_(std::move(state)) {}
ModuleAnalysis::ModuleAnalysis(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis& ModuleAnalysis::operator=(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis::~ModuleAnalysis() = default;

ModuleAnalysis ModuleAnalysis::of(ByteView) { return ModuleAnalysis(std::make_unique<State>()); }

KernelSummary ModuleAnalysis::summarize(std::string_view, int) {
  return KernelSummary::unknown("PTX is not lowered");
}

}  // namespace reprise
