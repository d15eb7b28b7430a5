#include "analysis/summary/module_analysis.h"

#include <fmt/core.h>

#include <map>

#include "analysis/binary/fatbin.h"
#include "analysis/summary/ptx_lowering.h"
#include "analysis/summary/summarize.h"

namespace reprise {
namespace {

Result<ptx::Module> parse_target(ByteView image, int target) {
  const std::vector<binary::PtxEntry> entries = REPRISE_TRY(binary::ptx_entries(image));
  const binary::PtxEntry* match = nullptr;
  for (const binary::PtxEntry& entry : entries) {
    if (static_cast<int>(entry.arch) != target) continue;
    // As for compute_90 and compute_90a. The driver does not say which one it took.
    if (match != nullptr || entry.has_variant) {
      return Error{fmt::format("its module has two kinds of code for compute_{}", target)};
    }
    match = &entry;
  }
  if (match == nullptr) {
    return Error{fmt::format("its module has no PTX for compute_{}", target),
                 fmt::format("build with -gencode arch=compute_{0},code=compute_{0} too", target)};
  }
  const std::string text = REPRISE_TRY(binary::ptx_text(*match));
  return ptx::parse(text);
}

// Any function of the module that is not a kernel may be called.
KernelSummary::Atomics atomics_of(const ptx::Module& module, const ptx::Function& kernel) {
  for (const ptx::Function& function : module.functions) {
    if (function.is_kernel && &function != &kernel) continue;
    for (const ptx::Instruction& instruction : function.instructions) {
      if ((instruction.opcode == "atom" || instruction.opcode == "red") && instruction.has("sys"))
        return KernelSummary::Atomics::kSystemWide;
    }
  }
  return KernelSummary::Atomics::kWithinDevice;
}

}  // namespace

struct ModuleAnalysis::State {
  Bytes image;
  std::map<int, Result<ptx::Module>> modules;
};

ModuleAnalysis::ModuleAnalysis(std::unique_ptr<State> state) : state_(std::move(state)) {}
ModuleAnalysis::ModuleAnalysis(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis& ModuleAnalysis::operator=(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis::~ModuleAnalysis() = default;

ModuleAnalysis ModuleAnalysis::of(ByteView image) {
  return ModuleAnalysis(std::make_unique<State>(State{{image.begin(), image.end()}}));
}

KernelSummary ModuleAnalysis::summarize(std::string_view mangled_kernel, int ptx_target) {
  if (!state_->modules.contains(ptx_target)) {
    state_->modules.emplace(ptx_target, parse_target(state_->image, ptx_target));
  }
  const Result<ptx::Module>& module = state_->modules.at(ptx_target);
  if (!module) return KernelSummary::unknown(module.error().text());
  const ptx::Function* kernel = module->find_function(mangled_kernel);
  if (kernel == nullptr || !kernel->is_kernel || !kernel->has_body) {
    return KernelSummary::unknown("its module's PTX does not define it");
  }
  KernelSummary summary;
  try {
    summary = ir::summarize(ir::lower(*module, *kernel));
  } catch (const ir::NotUnderstood& failure) {
    summary = KernelSummary::unknown(failure.reason);
  }
  summary.atomics = atomics_of(*module, *kernel);
  return summary;
}

}  // namespace reprise
