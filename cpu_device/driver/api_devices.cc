// Driver API: initialisation and what the devices are.

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "common/base/log.h"
#include "cpu_device/driver/state.h"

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
    {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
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
  if (!count) return CUDA_ERROR_NO_DEVICE;
  for (int device = 0; device < *count; ++device) {
    auto context = std::make_shared<Context>(Context{.device = device, .is_primary = true});
    driver().primary_contexts.push_back(context.get());
    driver().contexts.add(std::move(context));
  }
  pthread_atfork(nullptr, nullptr, [] { driver().forked = true; });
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
  return give_text(name, capacity, "Reprise CPU device");
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give_text(id, capacity, fmt::format("0000:{:02x}:00.0", device));
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  CUuuid value{"reprise-cpu"};
  std::memcpy(value.bytes + sizeof value.bytes - sizeof device, &device, sizeof device);
  return give(uuid, value);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give(bytes, Backing::total_bytes());
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) return give(value, device);
  for (const auto& [known, known_value] : kAttributes) {
    if (known == attribute) return give(value, known_value);
  }
  return give(value, 0);
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  ENTER_FOR_DEVICE(device);
  return driver().has_device(peer) ? give(can_access, 0) : CUDA_ERROR_INVALID_DEVICE;
}
