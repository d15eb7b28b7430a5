// Driver API: initialisation and what the devices are.

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "common/base/log.h"
#include "cpu_device/driver/flawed.h"
#include "cpu_device/driver/state.h"
#include "cpu_device/shared/loaded.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

std::optional<int> configured_device_count() {
  const char* text = std::getenv("REPRISE_CPU_DEVICES");
  if (text == nullptr) return 1;
  char* end = nullptr;
  const long count = std::strtol(text, &end, 10);
  if (*end == '\0' && count >= 1 && count <= kMaxDevices) return count;
  say("REPRISE_CPU_DEVICES is '{}'; set it to a number from 1 to {}", text, kMaxDevices);
  return std::nullopt;
}

// As with the real driver, the list ends at its first bad entry.
std::vector<int> visible_among(int count) {
  const char* text = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<int> devices(text == nullptr ? count : 0);
  std::iota(devices.begin(), devices.end(), 0);
  for (char* end = nullptr; text != nullptr; text = *end == ',' ? end + 1 : nullptr) {
    const long device = std::strtol(text, &end, 10);
    if (end == text || device < 0 || device >= count) break;
    devices.push_back(static_cast<int>(device));
  }
  return devices;
}

// Any other attribute is 0: the feature is absent.
constexpr std::pair<CUdevice_attribute, int> kAttributes[] = {
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, kArch / 10},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, kArch % 10},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kMultiprocessors},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kWarpSize},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxBlockThreads},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, kMaxBlockThreads},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, kMaxBlockThreads},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, kMaxBlockDepth},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGridWidth},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, kMaxGridHeightAndDepth},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, kMaxGridHeightAndDepth},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kBlockSharedBytes},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kBlockSharedOptInBytes},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, kMultiprocessorSharedBytes},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, kMultiprocessorThreads},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, kMultiprocessorBlocks},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, kMultiprocessorRegisters},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, kMultiprocessorRegisters},
    {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 64 * kKiB},
    {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
    {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, kAllocationAlignment},
    // Nominal figures, for programs that divide by them.
    {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
    {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},
    {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 64},
    {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, kMiB},
    {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 2},
    {CU_DEVICE_ATTRIBUTE_GPU_OVERLAP, 1},
    {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
    {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
    {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
};

CUresult give_text(char* destination, int capacity, const std::string& text) {
  if (destination == nullptr || capacity <= 0) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(destination, capacity, "%s", text.c_str());
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  ENTER(kNothing);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (!driver().primary_contexts.empty()) return CUDA_SUCCESS;
  const std::optional<int> count = configured_device_count();
  if (!count || hides_device()) return CUDA_ERROR_NO_DEVICE;
  driver().physical_devices = visible_among(*count);
  driver().host = this_host();
  if (driver().physical_devices.empty()) return CUDA_ERROR_NO_DEVICE;
  RETURN_IF_FAILED(flawed::at_start());
  if (!map_window()) return CUDA_ERROR_OUT_OF_MEMORY;
  for (int device = 0; std::cmp_less(device, driver().physical_devices.size()); ++device) {
    auto context = std::make_shared<Context>(Context{.device = device, .is_primary = true});
    driver().primary_contexts.push_back(context.get());
    driver().contexts.add(std::move(context));
  }
  pthread_atfork(nullptr, nullptr, [] {
    driver().forked = true;
    flawed::in_forked_child();
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }

CUresult cuDeviceGetCount(int* count) {
  ENTER(kInit);
  return give(count, driver().primary_contexts.size());
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER_FOR_DEVICE(ordinal);
  return give(device, ordinal);
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give_text(name, capacity,
                   "Reprise CPU device" + (flaws().empty() ? "" : " with " + flaws()));
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give_text(id, capacity,
                   fmt::format("0000:{:02x}:00.0", driver().physical_devices[device]));
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give(uuid, uuid_of(driver().host, driver().physical_devices[device]));
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give(bytes, Backing::total_bytes());
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
    return give(value, driver().physical_devices[device]);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE && has(Flaw::kExclusive))
    return give(value, CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
  for (const auto& [known, known_value] : kAttributes) {
    if (known == attribute) return give(value, known_value);
  }
  return give(value, 0);
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  ENTER_FOR_DEVICE(device);
  return driver().has_device(peer) ? give(can_access, peer != device) : CUDA_ERROR_INVALID_DEVICE;
}
