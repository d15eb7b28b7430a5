// What the driver and NCCL say of themselves. No context is made.
#include <link.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "coordinator/probes/program/experiments.h"
#include "coordinator/probes/program/gpu.h"

namespace reprise::probe {
namespace {

std::string path_of(void* library) {
  link_map* map = nullptr;
  std::error_code error;
  return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0
             ? std::filesystem::canonical(map->l_name, error)
             : "";
}

Result<nlohmann::json> describe_device(const Driver& driver, int ordinal) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  int mode = 0;
  REPRISE_CALL(driver, cuDeviceGet, &device, ordinal);
  REPRISE_CALL(driver, cuDeviceGetName, name.data(), name.size() - 1, device);
  REPRISE_CALL(driver, cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device);
  return nlohmann::json{
      {"name", name.data()}, {"uuid", driver.uuid_of(device)}, {"compute_mode", mode}};
}

}  // namespace

Outcome describe() {
  const Driver driver = REPRISE_TRY(Driver::load());
  int version = 0;
  int count = 0;
  REPRISE_CALL(driver, cuInit, 0);
  REPRISE_CALL(driver, cuDriverGetVersion, &version);
  REPRISE_CALL(driver, cuDeviceGetCount, &count);
  nlohmann::json facts{{"driver", path_of(driver.library)}, {"cuda", version}};
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    facts["devices"].push_back(REPRISE_TRY(describe_device(driver, ordinal)));
  }
  void* nccl = dlopen("libnccl.so.2", RTLD_LAZY);
  void* get_version = nccl == nullptr ? nullptr : dlsym(nccl, "ncclGetVersion");
  if (get_version != nullptr && reinterpret_cast<int (*)(int*)>(get_version)(&version) == 0) {
    facts["nccl"] = path_of(nccl);
    facts["nccl_version"] = version;
  }
  return facts.dump();
}

}  // namespace reprise::probe
