#include "bench/latency_recording.h"

#include "analysis/binary/ptx.h"
#include "analysis/summary/module_analysis.h"
#include "bench/recorded_sass.h"
#include "common/base/files.h"

namespace reprise::bench {
namespace {

class Reader {
 public:
  Status add(const RecordedLaunch& recorded) {
    Recording::Launch launch{REPRISE_TRY(kernel_in(recorded.ptx_path, recorded.kernel)),
                             recorded.shape, recorded.arguments};
    if (const CompiledKernel* compiled = compiled_in(recorded.ptx_path, recorded.kernel))
      launch.arguments = compiled->repack(recorded.arguments);
    for (const RecordedRange& range : recorded.ranges) {
      if (range.is_allocation) launch.allocations.push_back(range.range);
      if (!range.name.empty()) recording.kernels[launch.kernel].variables[range.name] = range.range;
    }
    recording.launches.push_back(std::move(launch));
    return {};
  }

  RecordedSass sass;  // Empty for summaries from PTX.
  Recording recording;

 private:
  struct Module {
    ModuleAnalysis analysis;
    unsigned target;
    std::map<std::string, size_t> kernels;
  };

  [[nodiscard]] const CompiledKernel* compiled_in(const std::string& ptx,
                                                  const std::string& name) const {
    return sass.kernels.contains(ptx) ? &sass.kernels.at(ptx).at(name) : nullptr;
  }

  Result<size_t> kernel_in(const std::string& ptx, const std::string& name) {
    if (!modules_.contains(ptx)) {
      const std::string text = REPRISE_TRY(read_file(ptx));
      const unsigned target = REPRISE_TRY(ptx::parse(text)).arch;
      modules_.emplace(ptx, Module{ModuleAnalysis::of(bytes_of(text)), target});
    }
    auto& [analysis, target, kernels] = modules_.at(ptx);
    const auto [entry, is_new] = kernels.emplace(name, recording.kernels.size());
    if (is_new) {
      const CompiledKernel* compiled = compiled_in(ptx, name);
      recording.kernels.push_back(
          {name, compiled != nullptr ? compiled->summary : analysis.summarize(name, target)});
    }
    return entry->second;
  }

  std::map<std::string, Module> modules_;
};

}  // namespace

Result<Recording> read_recording(const std::string& folder, std::optional<Target> target) {
  const std::vector<RecordedLaunch> launches = REPRISE_TRY(read_launches(folder));
  Reader reader;
  if (target) reader.sass = REPRISE_TRY(RecordedSass::of(folder, launches, *target));
  if (!reader.sass.rejections.empty()) {
    const auto& [path, said] = *reader.sass.rejections.begin();
    return Error{"ptxas does not accept " + path + ": " + said,
                 "leave that recording out, or choose another architecture"};
  }
  for (const RecordedLaunch& launch : launches) REPRISE_TRY(reader.add(launch));
  return std::move(reader.recording);
}

}  // namespace reprise::bench
