// Picks the libraries that a job runs on. Nothing else in the product knows of the CPU device.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise {

struct DeviceChoice {
  std::string name;                      // "gpu" or "cpu".
  std::vector<std::string> environment;  // NAME=value, for the launcher and all below it.
  std::string folder;                    // Below a runtime, if the device has libraries there.
  std::vector<std::string> libraries;    // Those in it that the application preloads.
  uint32_t devices = 0;
  bool may_have_cupti = false;  // It works only with NVIDIA's driver.
};

// In a runtime.
inline constexpr const char* kInterceptor = "/libreprise_interceptor.so";

inline constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";
// Its value, or nothing.
std::string visible_devices();

// Those that a job with `--device wanted` would have. Call it before any thread exists.
uint32_t count_gpus(const std::string& wanted);

// `wanted` is auto, gpu or cpu. Refuses a program, if one is given, that cannot run on the device.
// Call it before any thread exists.
Result<DeviceChoice> choose_device(const std::string& wanted, const std::string& program,
                                   uint32_t ranks, bool quietly = false);

// NAME=value settings for the application. A protected one's have kRuntimeMark in them.
std::vector<std::string> protected_environment(const DeviceChoice& device);
// `scratch` is a folder that every rank sees, or empty if there is none.
Result<std::vector<std::string>> unprotected_environment(const DeviceChoice& device,
                                                         const std::string& scratch);

}  // namespace reprise
