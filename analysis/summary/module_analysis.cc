#include "analysis/summary/module_analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/binary/fatbin.h"
#include "analysis/summary/cubin_analysis.h"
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
      return Error{fmt::format("its module has two kinds of code for compute_{}", target),
                   "build it for only one of them"};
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

struct OpenCubin {
  CubinAnalysis analysis;
  unsigned ptx_target;
};

Result<OpenCubin> open_cubin(const binary::PtxEntry& entry,
                             const binary::Disassembler& disassembler) {
  const std::string whole = REPRISE_TRY(binary::decompress(entry));
  const ByteView bytes = bytes_of(whole);
  return OpenCubin{REPRISE_TRY(CubinAnalysis::of({bytes.begin(), bytes.end()}, disassembler)),
                   binary::cubin_ptx_target(bytes)};
}

struct Candidates {
  std::vector<binary::PtxEntry> entries;
  bool are_siblings = false;
};

Result<Candidates> candidates_in(ByteView image, const ModuleAnalysis::Loaded& loaded) {
  Candidates running{REPRISE_TRY(binary::running_cubins(image, loaded.code))};
  if (!running.entries.empty() || !loaded.takes_sibling) return running;
  return Candidates{REPRISE_TRY(binary::sibling_cubins(image, loaded.code)), true};
}

struct Choice {
  OpenCubin* cubin;
  const binary::Cubin::Kernel* kernel;
};

}  // namespace

struct ModuleAnalysis::State {
  Result<Choice> choose(std::string_view name, const Loaded& loaded,
                        const binary::Disassembler& disassembler);

  Bytes image;
  std::map<int, Target> targets;
  std::map<const std::byte*, Result<OpenCubin>> cubins;  // By where they are in the image.
};

Result<Choice> ModuleAnalysis::State::choose(std::string_view name, const Loaded& loaded,
                                             const binary::Disassembler& disassembler) {
  const auto [entries, are_siblings] = REPRISE_TRY(candidates_in(image, loaded));
  const unsigned ptx_target = loaded.code.ptx_target;
  std::optional<Choice> choice;
  for (const binary::PtxEntry& entry : entries) {
    if (!cubins.contains(entry.stored.data()))
      cubins.emplace(entry.stored.data(), open_cubin(entry, disassembler));
    Result<OpenCubin>& cubin = cubins.at(entry.stored.data());
    if (!cubin) return cubin.error();
    const auto& kernels = cubin->analysis.cubin().kernels;
    const auto kernel = std::ranges::find(kernels, name, &binary::Cubin::Kernel::name);
    if (kernel == kernels.end() || (are_siblings && cubin->ptx_target != ptx_target)) continue;
    if (choice) {
      return Error{
          fmt::format(
              "its module has two cubins for sm_{}, and the driver does not say which it runs",
              entry.arch),
          "build it for only one of them"};
    }
    choice = {&*cubin, &*kernel};
    if (are_siblings) break;  // They are all one program.
  }
  if (!choice && are_siblings) {
    return Error{
        fmt::format("its module has no cubin made from the PTX for compute_{}", ptx_target),
        fmt::format("build with -gencode arch=compute_{0},code=sm_{0} too", ptx_target)};
  }
  if (!choice) return Error{"it is in no cubin that the driver runs"};
  if (!choice->cubin->analysis.cubin().is_linked)
    return Error{"its cubin is relocatable, so the driver runs what it has linked from that"};
  if (choice->cubin->ptx_target != 0 && choice->cubin->ptx_target != ptx_target) {
    return Error{fmt::format("its cubin was made for compute_{}, and the driver runs compute_{}",
                             choice->cubin->ptx_target, ptx_target)};
  }
  return *choice;
}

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
  KernelSummary summary = ir::summarize([&] { return ir::lower(*module, *kernel); });
  summary.atomics = target.callees_have_system_atomics || has_system_atomics(*kernel)
                        ? KernelSummary::Atomics::kSystemWide
                        : KernelSummary::Atomics::kWithinDevice;
  return summary;
}

bool ModuleAnalysis::may_have_cubin(const Loaded& loaded) const {
  const Result<Candidates> candidates = candidates_in(state_->image, loaded);
  return candidates && !candidates->entries.empty();
}

Result<KernelSummary> ModuleAnalysis::summarize_sass(std::string_view mangled_kernel,
                                                     const Loaded& loaded,
                                                     const binary::Disassembler& disassembler) {
  const Result<Choice> choice = state_->choose(mangled_kernel, loaded, disassembler);
  if (!choice) return KernelSummary::unknown(choice.error().text());
  return with_layout(REPRISE_TRY(choice->cubin->analysis.summarize(*choice->kernel)),
                     choice->kernel->parameters, loaded.parameters);
}

}  // namespace reprise
