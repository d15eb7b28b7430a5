#include "analysis/summary/module_analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/binary/fatbin.h"
#include "analysis/summary/arithmetic.h"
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

bool has_system_atomics(const ptx::Function& function) {
  return std::ranges::any_of(function.instructions, [](const ptx::Instruction& instruction) {
    return (instruction.opcode == "atom" || instruction.opcode == "red") && instruction.has("sys");
  });
}

// What would otherwise take a pass over the whole module for each of its kernels.
struct Target {
  explicit Target(Result<ptx::Module> parsed) : module(std::move(parsed)) {
    if (!module) return;
    for (const ptx::Function& function : module->functions) {
      if (function.is_kernel && function.has_body) kernels[function.name] = &function;
      callees_have_system_atomics |= !function.is_kernel && has_system_atomics(function);
    }
  }

  Result<ptx::Module> module;
  std::map<std::string_view, const ptx::Function*> kernels;
  bool callees_have_system_atomics = false;  // Any function that is not a kernel may be called.
};

}  // namespace

struct ModuleAnalysis::State {
  Bytes image;
  std::map<int, Target> targets;
};

ModuleAnalysis::ModuleAnalysis(std::unique_ptr<State> state) : state_(std::move(state)) {}
ModuleAnalysis::ModuleAnalysis(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis& ModuleAnalysis::operator=(ModuleAnalysis&&) noexcept = default;
ModuleAnalysis::~ModuleAnalysis() = default;

ModuleAnalysis ModuleAnalysis::of(ByteView image) {
  return ModuleAnalysis(std::make_unique<State>(State{{image.begin(), image.end()}}));
}

KernelSummary ModuleAnalysis::summarize(std::string_view mangled_kernel, int ptx_target) {
  if (!state_->targets.contains(ptx_target)) {
    state_->targets.try_emplace(ptx_target, parse_target(state_->image, ptx_target));
  }
  const Target& target = state_->targets.at(ptx_target);
  const Result<ptx::Module>& module = target.module;
  if (!module) return KernelSummary::unknown(module.error().text());
  if (!target.kernels.contains(mangled_kernel)) {
    return KernelSummary::unknown("its module's PTX does not define it");
  }
  const ptx::Function* kernel = target.kernels.at(mangled_kernel);
  KernelSummary summary;
  Arithmetic arithmetic;
  try {
    ir::Kernel lowered = ir::lower(*module, *kernel);
    arithmetic = ir::count_operations(lowered);
    summary = ir::summarize(std::move(lowered));
  } catch (const ir::NotUnderstood& failure) {
    summary = KernelSummary::unknown(failure.reason);
  }
  summary.arithmetic = std::move(arithmetic);
  summary.atomics = target.callees_have_system_atomics || has_system_atomics(*kernel)
                        ? KernelSummary::Atomics::kSystemWide
                        : KernelSummary::Atomics::kWithinDevice;
  return summary;
}

}  // namespace reprise
