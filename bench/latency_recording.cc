#include "bench/latency_recording.h"

#include <sstream>

#include "analysis/binary/ptx.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/files.h"

namespace reprise::bench {
namespace {

class Reader {
 public:
  explicit Reader(const std::string& folder) : folder_(folder + "/") {}

  // cpu_device/driver/recording.h has the format.
  Status add(const std::string& line) {
    std::istringstream fields(line);
    std::string word;
    std::string kernel;
    std::string ptx;
    fields >> word >> kernel >> ptx;
    if (word == "skipped") return {};
    Recording::Launch launch;
    for (uint32_t& size : launch.shape.grid) fields >> size;
    for (uint32_t& size : launch.shape.block) fields >> size;
    if (!(fields >> word >> word >> word)) {
      return Error{folder_ + "launches is damaged", "record the program again"};
    }
    const std::string arguments = REPRISE_TRY(read_file(folder_ + word));
    launch.arguments.assign(bytes_of(arguments).begin(), bytes_of(arguments).end());
    launch.kernel = REPRISE_TRY(kernel_in(ptx, kernel));
    std::string kind;
    for (uint64_t begin = 0, size_bytes = 0; fields >> kind >> begin >> size_bytes >> word >> word;) {
      const DeviceRange range{DeviceAddress{begin}, DeviceAddress{begin + size_bytes}};
      if (kind == "device") launch.allocations.push_back(range);
      if (kind == "variable") recording.kernels[launch.kernel].variables[word] = range;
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
      const std::string text = REPRISE_TRY(read_file(folder_ + ptx));
      const unsigned target = REPRISE_TRY(ptx::parse(text)).arch;
      modules_.emplace(ptx, Module{ModuleAnalysis::of(bytes_of(text)), target});
    }
    auto& [analysis, target, kernels] = modules_.at(ptx);
    const auto [entry, is_new] = kernels.emplace(name, recording.kernels.size());
    if (is_new) recording.kernels.push_back({name, analysis.summarize(name, target)});
    return entry->second;
  }

  std::string folder_;
  std::map<std::string, Module> modules_;
};

}  // namespace

Result<Recording> read_recording(const std::string& folder) {
  Reader reader(folder);
  std::istringstream lines(REPRISE_TRY(read_file(folder + "/launches")));
  for (std::string line; std::getline(lines, line);) REPRISE_TRY(reader.add(line));
  return std::move(reader.recording);
}

}  // namespace reprise::bench
