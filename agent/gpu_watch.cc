#include "agent/gpu_watch.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace reprise {
namespace {

// The part of NVML's interface that is used. Its header does not come with the compiler.
constexpr int kSuccess = 0;
constexpr int kTimeout = 10;
constexpr int kGpuIsLost = 15;
constexpr int kResetRequired = 16;
constexpr uint64_t kXidEvents = 8;

struct Event {
  void* device;
  uint64_t type;
  uint64_t xid;
  std::array<unsigned, 2> instances;
};

// Memory that cannot be corrected or remapped, a halted controller, NVLink, the bus, and the
// firmware. Others are the application's doing, or need only its restart.
constexpr std::array<uint64_t, 9> kFatalXids{48, 62, 64, 74, 79, 95, 119, 120, 140};
constexpr unsigned kWaitMilliseconds = 200;

template <typename... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function == nullptr ? -1 : function(arguments...);
}

std::string nvml_name(const std::string& uuid) {
  std::string name = "GPU";
  for (size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 8 || i == 12 || i == 16 || i == 20) name += '-';
    name += uuid[i];
  }
  return name;
}

std::optional<std::string> await_trouble(const std::string& name, const std::stop_token& stop) {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* device = nullptr;
  void* events = nullptr;
  if (nvml == nullptr || call(nvml, "nvmlInit_v2") != kSuccess ||
      call(nvml, "nvmlDeviceGetHandleByUUID", name.c_str(), &device) != kSuccess ||
      call(nvml, "nvmlEventSetCreate", &events) != kSuccess) {
    return std::nullopt;
  }
  // Some GPUs give no events, and can still be asked whether they are there.
  call(nvml, "nvmlDeviceRegisterEvents", device, kXidEvents, events);
  while (!stop.stop_requested()) {
    Event event{};
    const int waited = call(nvml, "nvmlEventSetWait_v2", events, &event, kWaitMilliseconds);
    if (waited == kSuccess && std::ranges::count(kFatalXids, event.xid) != 0)
      return fmt::format("{} has had Xid {}", name, event.xid);
    int state = 0;
    const int asked = call(nvml, "nvmlDeviceGetPerformanceState", device, &state);
    if (asked == kGpuIsLost) return name + " is lost";
    if (asked == kResetRequired) return name + " needs a reset";
    if (waited != kSuccess && waited != kTimeout)
      std::this_thread::sleep_for(std::chrono::milliseconds(kWaitMilliseconds));
  }
  return std::nullopt;
}

}  // namespace

void GpuWatch::watch(const std::string& uuid) {
  threads_.try_emplace(uuid, [this, uuid](const std::stop_token& stop) {
    const std::optional<std::string> trouble = await_trouble(nvml_name(uuid), stop);
    while (trouble && !stop.stop_requested()) {
      alarm_(*trouble);
      std::this_thread::sleep_for(std::chrono::milliseconds(kWaitMilliseconds));
    }
  });
}

}  // namespace reprise
