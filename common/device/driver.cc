#include "common/device/driver.h"

#include <fmt/core.h>

namespace reprise {
namespace {

template <typename... Args>
CUresult not_supported(Args... /*unused*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

template <typename... Args>
void assign(CUresult (*&member)(Args...), void* symbol) {
  member = symbol ? reinterpret_cast<CUresult (*)(Args...)>(symbol) : &not_supported<Args...>;
}

}  // namespace

Result<Driver> Driver::load(void* (*lookup)(void* handle, const char* symbol)) {
  Driver driver;
  driver.library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!driver.library) {
    return Error{std::string("cannot load the CUDA driver: ") + dlerror(),
                 "install NVIDIA's driver, or put its libcuda.so.1 on LD_LIBRARY_PATH"};
  }
  std::string missing;
  const auto find = [&](const char* name, bool required) {
    void* symbol = lookup(driver.library, name);
    if (!symbol && required) missing.append(" ").append(name);
    return symbol;
  };
  // The extra level lets cuda.h's macros turn each name into the exported one first.
#define REPRISE_QUOTE(name) #name
#define REPRISE_FIND_REQUIRED(name) assign(driver.name, find(REPRISE_QUOTE(name), true));
#define REPRISE_FIND_OPTIONAL(name) assign(driver.name, find(REPRISE_QUOTE(name), false));
  REPRISE_DRIVER_REQUIRED(REPRISE_FIND_REQUIRED)
  REPRISE_DRIVER_OPTIONAL(REPRISE_FIND_OPTIONAL)
  if (!missing.empty()) return Error{"the CUDA driver lacks" + missing, "install a newer driver"};
  return driver;
}

CUresult map_shared(const Driver& driver, int fd, CUdeviceptr address, size_t size_bytes,
                    int device) {
  CUmemGenericAllocationHandle handle = 0;
  CUresult result = driver.cuMemImportFromShareableHandle(
      &handle, reinterpret_cast<void*>(static_cast<intptr_t>(fd)),
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  if (result != CUDA_SUCCESS) return result;
  result = driver.cuMemMap(address, size_bytes, 0, handle, 0);
  driver.cuMemRelease(handle);  // The mapping keeps the memory.
  if (result != CUDA_SUCCESS) return result;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  result = driver.cuMemSetAccess(address, size_bytes, &access, 1);
  if (result != CUDA_SUCCESS) driver.cuMemUnmap(address, size_bytes);
  return result;
}

Status Driver::check(CUresult result, std::string_view what) const {
  if (result == CUDA_SUCCESS) return {};
  return Error{name_of(result)}.within(what);
}

std::string Driver::uuid_of(CUdevice device) const {
  CUuuid uuid{};
  std::string text;
  if (cuDeviceGetUuid(&uuid, device) != CUDA_SUCCESS) return text;
  for (const char byte : uuid.bytes)
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string Driver::name_of(CUresult result) const {
  const char* name = nullptr;
  if (cuGetErrorName(result, &name) == CUDA_SUCCESS && name) return name;
  return "CUDA error " + std::to_string(result);
}

}  // namespace reprise
