#include "bench/recorded_sass.h"

#include <set>

#include "common/base/files.h"

namespace reprise::bench {

Result<RecordedSass> RecordedSass::of(const std::string& folder,
                                      const std::vector<RecordedLaunch>& launches, Target target) {
  const Toolchain tools = REPRISE_TRY(Toolchain::find(folder + "/sass"));
  std::map<std::string, std::set<std::string>> launched;
  for (const RecordedLaunch& launch : launches) launched[launch.ptx_path].insert(launch.kernel);
  RecordedSass sass;
  for (const auto& [path, names] : launched) {
    CompiledModule module = REPRISE_TRY(CompiledModule::of(tools, REPRISE_TRY(read_file(path)),
                                                           target, {names.begin(), names.end()}));
    if (!module.rejection().empty()) {
      sass.rejections[path] = module.rejection();
      continue;
    }
    for (const std::string& name : names) {
      sass.kernels[path][name] = REPRISE_TRY(module.summarize(name));
    }
  }
  return sass;
}

}  // namespace reprise::bench
