#include "cpu_device/driver/recording.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <set>

#include "common/base/fd.h"
#include "common/base/log.h"
#include "cpu_device/driver/state.h"

namespace reprise::cpu {
namespace {

constexpr const char* kFolderVariable = "REPRISE_CPU_RECORD";

[[noreturn]] void give_up(const Error& error) {
  say("the CPU device cannot record launches: {}", error.text());
  _exit(kOwnFailureStatus);
}

void append(const Fd& file, ByteView bytes) {
  if (const Status status = write_all(file.get(), bytes); !status) give_up(status.error());
}

uint64_t limit_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return UINT64_MAX;
  const char* end = text + std::strlen(text);
  uint64_t limit = 0;
  if (std::from_chars(text, end, limit).ptr != end || limit == 0) {
    give_up({fmt::format("{} is '{}'", variable, text), "give a number above 0"});
  }
  return limit;
}

struct RecordedModule {
  std::string ptx_file;
  std::vector<DeviceAddress> variables;
};

struct Recorder {
  std::string folder = std::getenv(kFolderVariable);
  uint64_t each = limit_in("REPRISE_CPU_RECORD_EACH");
  uint64_t until = limit_in("REPRISE_CPU_RECORD_UNTIL");
  Fd list = create("launches");
  uint64_t launches = 0;
  std::set<std::string> files;
  std::map<const exec::Program*, RecordedModule> modules;
  std::map<std::string, uint64_t> launches_by_kernel;

  [[nodiscard]] Fd create(const std::string& name) const {
    auto file = open_file(folder + "/" + name, O_WRONLY | O_CREAT | O_EXCL);
    if (!file) give_up({file.error().cause, "name an empty folder in REPRISE_CPU_RECORD"});
    return file.take();
  }

  // Returns the name of the file that holds these bytes.
  std::string keep(ByteView bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    std::string name = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
    if (files.insert(name).second) append(create(name), bytes);
    return name;
  }
};

Recorder& recorder() {
  static Recorder& instance = *new Recorder;
  return instance;
}

// Empty for a range that the device cannot reach.
std::string describe(const Range& range, const exec::Program& program, int device) {
  const bool as_peer = range.origin == Range::Origin::kAlloc && range.context->peers[device];
  if (!range.readers[device] && !as_peer) return {};
  std::string_view kind = is_device_address(range.begin) ? "device" : "host";
  std::string_view name = "-";
  if (range.origin == Range::Origin::kVariable) {
    const std::vector<DeviceAddress>& variables = recorder().modules.at(&program).variables;
    const auto own = std::ranges::find(variables, DeviceAddress{range.begin});
    kind = "variable";
    if (own != variables.end()) name = program.variables()[own - variables.begin()].name;
  }
  return fmt::format(" {} {} {} {} {}", kind, range.begin, range.size_bytes,
                     recorder().keep(range.backing->bytes().first(range.size_bytes)), name);
}

}  // namespace

bool is_recording() {
  static const bool is_on = std::getenv(kFolderVariable) != nullptr;
  return is_on;
}

void record_module(const exec::Program& program, std::string_view ptx,
                   const std::vector<DeviceAddress>& variables) {
  recorder().modules[&program] = {recorder().keep(bytes_of(ptx)), variables};
}

void record_launch(const exec::Program& program, const exec::Kernel& kernel,
                   const exec::Launch& launch, int device) {
  Recorder& to = recorder();
  const std::string& ptx_file = to.modules.at(&program).ptx_file;
  std::string line = "skipped " + kernel.name;
  if (to.launches_by_kernel[ptx_file + kernel.name]++ < to.each) {
    line = fmt::format("launch {} {} {} {} {} {} {} {} {} {:d} {}", kernel.name, ptx_file,
                       launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                       launch.block.z, launch.dynamic_shared_bytes, launch.is_cooperative,
                       to.keep(launch.arguments));
    for (const auto& [begin, range] : driver().memory.ranges()) {
      line += describe(range, program, device);
    }
  }
  append(to.list, bytes_of(line + "\n"));
  if (++to.launches == to.until) _exit(0);
}

}  // namespace reprise::cpu
