#include "bench/latency_recording.h"

#include "analysis/binary/ptx.h"
#include "analysis/summary/module_analysis.h"
#include "bench/recorded_launches.h"
#include "common/base/files.h"

namespace reprise::bench {
namespace {

class Reader {
 public:
  Status add(const RecordedLaunch& recorded) {
    Recording::Launch launch{REPRISE_TRY(kernel_in(recorded.ptx_path, recorded.kernel)),
                             recorded.shape, recorded.arguments};
    for (const RecordedRange& range : recorded.ranges) {
      if (range.is_allocation) launch.allocations.push_back(range.range);
      if (!range.name.empty()) recording.kernels[launch.kernel].variables[range.name] = range.range;
    }
    recording.launches.push_back(std::move(launch));
    return {};
  }

  Recording recording;

 private:
  struct Module {
    ModuleAnalysis analysis;
    unsigned target;
    std::map<std::string, size_t> kernels;
  };

  Result<size_t> kernel_in(const std::string& ptx, const std::string& name) {
    if (!modules_.contains(ptx)) {
      const std::string text = REPRISE_TRY(read_file(ptx));
      const unsigned target = REPRISE_TRY(ptx::parse(text)).arch;
      modules_.emplace(ptx, Module{ModuleAnalysis::of(bytes_of(text)), target});
    }
    auto& [analysis, target, kernels] = modules_.at(ptx);
    const auto [entry, is_new] = kernels.emplace(name, recording.kernels.size());
    if (is_new) recording.kernels.push_back({name, analysis.summarize(name, target)});
    return entry->second;
  }

  std::map<std::string, Module> modules_;
};

}  // namespace

Result<Recording> read_recording(const std::string& folder) {
  const std::vector<RecordedLaunch> launches = REPRISE_TRY(read_launches(folder));
  Reader reader;
  for (const RecordedLaunch& launch : launches) REPRISE_TRY(reader.add(launch));
  return std::move(reader.recording);
}

}  // namespace reprise::bench
