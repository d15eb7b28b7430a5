#include "analysis/explain/file_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "analysis/summary/cubin_analysis.h"
#include "analysis/summary/module_analysis.h"

namespace reprise::explain {
namespace {

using binary::PtxEntry;
using Kernels = std::span<const Catalog::Kernel>;

// For one run of the disassembler.
constexpr size_t kBatchKernels = 256;
constexpr uint64_t kBatchCodeBytes = kMiB;
// About how much longer a listing is than its code.
constexpr uint64_t kListingFactor = 8;

constexpr std::string_view kTwinNote =
    "; a job leaves it unknown if the module's other cubin for that architecture has it too";

// As sm_90 is for sm_90a. The driver does not say which of the two it runs.
bool has_twin(ByteView image, const PtxEntry& cubin) {
  const Result<std::vector<PtxEntry>> running =
      binary::running_cubins(image, {.ptx_target = cubin.arch, .binary_target = cubin.arch});
  return running && running->size() > 1;
}

Explanation without_ptx(unsigned arch) {
  const std::string target = arch == 0 ? "XX" : std::to_string(arch);
  return {.reason = fmt::format("it has only machine code (SASS), and no PTX; leave out --analysis "
                                "ptx, or give a build with -gencode "
                                "arch=compute_{0},code=compute_{0} too",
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

// In their order. The standard library's distributions would differ from one build to another.
std::vector<Catalog::Kernel> sample_of(Kernels kernels, size_t count, uint64_t seed) {
  std::vector<size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 random(seed);
  for (size_t drawn = 0; drawn < count; ++drawn) {
    std::swap(order[drawn], order[drawn + random() % (order.size() - drawn)]);
  }
  order.resize(count);
  std::ranges::sort(order);
  std::vector<Catalog::Kernel> sample;
  sample.reserve(count);
  for (const size_t index : order) sample.push_back(kernels[index]);
  return sample;
}

void drop_repeats(std::vector<KernelReport>& kernels) {
  std::set<std::array<std::string, 3>> seen;
  std::erase_if(kernels, [&](const KernelReport& kernel) {
    return kernel.listing == Listing::kPtx &&
           !seen.insert({kernel.mangled, kernel.source, kernel.explanation.condition()}).second;
  });
}

// Kernels that are analysed together: from one module's PTX, or from one cubin.
class Batch {
 public:
  Batch(const Request& request, const Catalog::Module& module, Kernels kernels,
        std::span<KernelReport> reports)
      : request_(request), module_(module), kernels_(kernels), reports_(reports) {}

  [[nodiscard]] Task task() const {
    Task task{.run = [*this] { run(); }};
    if (kernels_.front().cubin) {
      for (const Catalog::Kernel& kernel : kernels_) task.code_bytes += kernel.code_bytes;
      task.code_bytes = std::min(task.code_bytes, cubin().text_size_bytes);
      task.held_bytes = cubin().text_size_bytes + kListingFactor * task.code_bytes;
    } else {
      for (const PtxEntry& entry : module_.code.ptx) task.code_bytes += entry.text_size_bytes;
      task.held_bytes = task.code_bytes;
    }
    return task;
  }

 private:
  [[nodiscard]] const PtxEntry& cubin() const {
    return module_.code.cubins[kernels_.front().cubin.value_or(0)];
  }

  void run() const {
    for (size_t index = 0; index < kernels_.size(); ++index) {
      reports_[index] = {demangled(kernels_[index].mangled), kernels_[index].mangled};
    }
    const Status done = kernels_.front().cubin ? analyse_machine_code() : analyse_ptx();
    if (done) return;
    for (KernelReport& report : reports_) report.explanation = {.reason = done.error().text()};
  }

  void add_time(KernelReport& report, Clock::time_point start) const {
    if (!request_.times_each) return;
    report.time = report.time.value_or(Clock::duration()) + (Clock::now() - start);
  }

  Status analyse_ptx() const {
    std::vector<std::map<unsigned, Explanation>> explanations(kernels_.size());
    for (const PtxEntry& entry : module_.code.ptx) REPRISE_TRY(add_target(entry, explanations));
    for (size_t index = 0; index < kernels_.size(); ++index) {
      KernelReport& report = reports_[index];
      report.explanation = across(explanations[index]);
      for (const auto& target : explanations[index]) report.targets.push_back(target.first);
      if (!kernels_[index].is_also_without_ptx) continue;
      report.explanation.reason +=
          "; the file also has it without PTX, as -rdc links it, and --analysis sass reads that";
    }
    return {};
  }

  Status add_target(const PtxEntry& entry,
                    std::vector<std::map<unsigned, Explanation>>& explanations) const {
    std::map<std::string_view, size_t> positions;
    for (size_t index = 0; index < kernels_.size(); ++index) {
      positions[kernels_[index].mangled] = index;
    }
    const ptx::Module module = REPRISE_TRY(ptx::parse(REPRISE_TRY(binary::decompress(entry))));
    auto fields = ptx::named_fields(module);
    // The summary is the one that a job would get, with the same refusals.
    ModuleAnalysis analysis = ModuleAnalysis::of(module_.image);
    for (const ptx::Function& function : module.functions) {
      const auto position = positions.find(function.name);
      if (!function.is_kernel || !function.has_body || position == positions.end()) continue;
      KernelReport& report = reports_[position->second];
      std::map<unsigned, Explanation>& known = explanations[position->second];
      if (known.empty()) report.source = module.source_text(function.source);
      const Clock::time_point start = Clock::now();
      const KernelSummary summary = analysis.summarize(function.name, static_cast<int>(entry.arch));
      add_time(report, start);
      known[entry.arch] =
          explain(summary, ArgumentNames(module, function, std::move(fields[function.name])));
      if (known.rbegin()->first == entry.arch) report.arch = target_name("compute", entry);
    }
    return {};
  }

  Status analyse_machine_code() const {
    const bool is_wanted = request_.choice.analysis != Analysis::kPtx;
    for (KernelReport& report : reports_) {
      report.listing = Listing::kSass;
      report.arch = target_name("sm", cubin());
      if (!is_wanted) report.explanation = without_ptx(cubin().arch);
    }
    if (!is_wanted) return {};
    if (!request_.disassembler) return request_.disassembler.error();
    const Clock::time_point start = Clock::now();
    const std::string bytes = REPRISE_TRY(binary::decompress(cubin()));
    CubinAnalysis analysis = REPRISE_TRY(CubinAnalysis::of(
        Bytes(bytes_of(bytes).begin(), bytes_of(bytes).end()), *request_.disassembler));
    std::vector<const binary::Cubin::Kernel*> kernels;
    for (const Catalog::Kernel& it : kernels_) {
      kernels.push_back(&analysis.cubin().kernels.at(it.position));
    }
    // If this fails, each is tried alone, so that one kernel does not cost the others.
    if (kernels.size() > 1) std::ignore = analysis.read_ahead(kernels);
    const bool is_in_doubt = has_twin(module_.image, cubin());
    for (size_t index = 0; index < kernels.size(); ++index) {
      const Result<KernelSummary> summary = analysis.summarize(*kernels[index]);
      if (summary) add_time(reports_[index], start);
      reports_[index].explanation =
          summary ? explain(*summary, ArgumentNames(*kernels[index], summary->tensor_maps))
                  : Explanation{.reason = summary.error().text()};
      if (is_in_doubt) reports_[index].explanation.reason += kTwinNote;
    }
    return {};
  }

  const Request& request_;
  const Catalog::Module& module_;
  Kernels kernels_;
  std::span<KernelReport> reports_;
};

// How many from the first on make one batch.
size_t batch_size(Kernels kernels) {
  const Catalog::Kernel& first = kernels.front();
  uint64_t code_bytes = first.code_bytes;
  size_t count = 1;
  for (const Catalog::Kernel& kernel : kernels.subspan(1)) {
    code_bytes += kernel.code_bytes;
    if (kernel.module != first.module || kernel.cubin != first.cubin) break;
    if (first.cubin && (count == kBatchKernels || code_bytes > kBatchCodeBytes)) break;
    ++count;
  }
  return count;
}

}  // namespace

Result<FileReport> report_on(ByteView file, const Request& request) {
  Catalog catalog = REPRISE_TRY(catalog_of(file, request.choice, request.filter, request.workers));
  FileReport report{.modules = catalog.module_counts, .failures = std::move(catalog.failures)};
  if (request.sample && *request.sample < catalog.kernels.size()) {
    report.sampled_from = catalog.kernels.size();
    catalog.kernels = sample_of(catalog.kernels, *request.sample, request.seed);
  }
  const Kernels kernels = catalog.kernels;
  report.kernels.resize(kernels.size());
  std::vector<Task> tasks;
  for (size_t first = 0; first < kernels.size();) {
    const size_t count = request.times_each ? 1 : batch_size(kernels.subspan(first));
    const Batch batch(request, catalog.modules[kernels[first].module],
                      kernels.subspan(first, count),
                      std::span(report.kernels).subspan(first, count));
    tasks.push_back(batch.task());
    first += count;
  }
  request.workers.run("analysing code", tasks);
  if (!report.sampled_from) drop_repeats(report.kernels);
  return report;
}

}  // namespace reprise::explain
