#include "analysis/explain/file_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/binary/elf.h"
#include "analysis/binary/fatbin.h"
#include "analysis/binary/limits.h"
#include "analysis/summary/module_analysis.h"

namespace reprise::explain {
namespace {

constexpr size_t kMaxFailures = 16;
constexpr size_t kMaxTargets = 64;

Explanation without_ptx(unsigned arch) {
  const std::string target = arch == 0 ? "XX" : std::to_string(arch);
  return {.reason = fmt::format("it has only machine code (SASS), and no PTX; give a build with "
                                "-gencode arch=compute_{0},code=compute_{0} too",
                                target)};
}

// PTX for another target may be another program. Where targets disagree, each has its say.
Explanation across(const std::map<unsigned, Explanation>& targets) {
  const Explanation& newest = targets.rbegin()->second;
  Explanation all{.idempotency = Idempotency::kConditional, .reason = "its targets differ"};
  bool agree = true;
  for (const auto& [arch, one] : targets) {
    agree &= one.condition() == newest.condition();
    all.clauses.push_back(fmt::format("for compute_{}: {}", arch, one.condition()));
  }
  if (agree) return newest;
  for (const auto& [arch, one] : targets) {
    if (one.idempotency != Idempotency::kUnknown) continue;
    return {.reason = fmt::format("for compute_{}, {}", arch, one.reason)};
  }
  return all;
}

class Reporter {
 public:
  Reporter(std::string_view filter, uint64_t file_bytes)
      : filter_(filter), room_bytes_(binary::kMaxPtxBytes + binary::kMaxExpansion * file_bytes) {}

  FileReport run(const std::vector<ByteView>& images) {
    for (size_t index = 0; index < images.size(); ++index) {
      const Status added = add_module(images[index]);
      if (added) continue;
      report_.failures.push_back(images.size() == 1
                                     ? added.error()
                                     : added.error().within(fmt::format("module {}", index)));
      if (report_.failures.size() == kMaxFailures) break;
    }
    for (const auto& [mangled, arch] : machine_code_) {
      if (!listed_.contains(mangled)) {
        report_.kernels.push_back({demangled(mangled), mangled, {}, without_ptx(arch)});
        continue;
      }
      for (const size_t index : listed_[mangled]) {
        report_.kernels[index].explanation.reason +=
            "; the file also has it without PTX, as -rdc links it, and launches of that are "
            "unknown";
      }
    }
    return std::move(report_);
  }

 private:
  struct Kernel {
    KernelReport report;
    std::map<unsigned, Explanation> targets;
  };

  [[nodiscard]] bool is_wanted(const std::string& mangled) const {
    return mangled.find(filter_) != std::string::npos ||
           demangled(mangled).find(filter_) != std::string::npos;
  }

  Result<std::string> unpack(const binary::PtxEntry& entry) {
    if (entry.text_size_bytes > binary::kMaxPtxBytes) return binary::ptx_too_long();
    if (entry.text_size_bytes > room_bytes_) {
      return Error{
          fmt::format("its modules unpack to over {} times its size", binary::kMaxExpansion),
          "give them one at a time, or rebuild it if it is damaged"};
    }
    room_bytes_ -= entry.text_size_bytes;
    return binary::decompress(entry);
  }

  Status add_module(ByteView image) {
    kernels_.clear();
    positions_.clear();
    const std::vector<binary::PtxEntry> sources = REPRISE_TRY(binary::ptx_entries(image));
    if (sources.size() > kMaxTargets) {
      return Error{fmt::format("a module has PTX for over {} targets", kMaxTargets),
                   "rebuild it with fewer"};
    }
    for (const binary::PtxEntry& entry : sources) REPRISE_TRY(add_ptx(image, entry));
    for (Kernel& kernel : kernels_) {
      kernel.report.explanation = across(kernel.targets);
      for (const auto& target : kernel.targets) kernel.report.targets.push_back(target.first);
      add_kernel(std::move(kernel.report));
    }
    const std::vector<binary::PtxEntry> cubins = REPRISE_TRY(binary::cubin_entries(image));
    for (const binary::PtxEntry& entry : cubins) {
      const std::string cubin = REPRISE_TRY(unpack(entry));
      std::vector<std::string> names = REPRISE_TRY(binary::cubin_kernels(bytes_of(cubin)));
      for (std::string& name : names) {
        if (positions_.contains(name) || !is_wanted(name)) continue;
        unsigned& arch = machine_code_[std::move(name)];
        arch = std::max(arch, entry.arch != 0 ? entry.arch : binary::cubin_arch(bytes_of(cubin)));
      }
    }
    return {};
  }

  Status add_ptx(ByteView image, const binary::PtxEntry& entry) {
    const ptx::Module module = REPRISE_TRY(ptx::parse(REPRISE_TRY(unpack(entry))));
    auto fields = ptx::named_fields(module);
    // The summary is the one that a job would get, with the same refusals.
    ModuleAnalysis analysis = ModuleAnalysis::of(image);
    for (const ptx::Function& function : module.functions) {
      if (!function.is_kernel || !function.has_body || !is_wanted(function.name)) continue;
      const auto [position, is_new] = positions_.try_emplace(function.name, kernels_.size());
      if (is_new) {
        kernels_.push_back(
            {{demangled(function.name), function.name, module.source_text(function.source)}});
      }
      kernels_[position->second].targets[entry.arch] =
          explain(analysis.summarize(function.name, static_cast<int>(entry.arch)),
                  ArgumentNames(module, function, std::move(fields[function.name])));
    }
    return {};
  }

  void add_kernel(KernelReport kernel) {
    std::vector<size_t>& namesakes = listed_[kernel.mangled];
    const bool is_known = std::ranges::any_of(namesakes, [&](size_t index) {
      const KernelReport& other = report_.kernels[index];
      return other.source == kernel.source &&
             other.explanation.condition() == kernel.explanation.condition();
    });
    if (is_known) return;
    namesakes.push_back(report_.kernels.size());
    report_.kernels.push_back(std::move(kernel));
  }

  std::string_view filter_;
  uint64_t room_bytes_;
  FileReport report_;
  std::map<std::string, std::vector<size_t>> listed_;
  std::map<std::string, unsigned> machine_code_;  // With the newest architecture of each.
  // Of the current module.
  std::vector<Kernel> kernels_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

Result<FileReport> report_on(ByteView file, std::string_view filter) {
  return Reporter(filter, file.size()).run(REPRISE_TRY(binary::module_images(file)));
}

}  // namespace reprise::explain
