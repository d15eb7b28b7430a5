// Picks the libraries that a job runs on. Nothing else in the product knows of the CPU device.
#pragma once

#include <string>
#include <vector>

#include "coordinator/supervisor/installation.h"

namespace reprise {

struct DeviceChoice {
  std::string name;                      // "gpu" or "cpu".
  std::vector<std::string> environment;  // NAME=value, for the launcher and all below it.
  std::vector<std::string> libraries;    // Preloaded into the application.
  uint32_t devices = 0;
  bool may_have_cupti = false;  // It works only with NVIDIA's driver.
};

inline constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";
// Its value, or nothing.
std::string visible_devices();

// Those that a job with `--device wanted` would have. Call it before any thread exists.
uint32_t count_gpus(const std::string& wanted);

// `wanted` is auto, gpu or cpu. Refuses a program, if one is given, that cannot run on the device.
// Call it before any thread exists.
Result<DeviceChoice> choose_device(const std::string& wanted, const Installation& installation,
                                   const std::string& program, uint32_t ranks,
                                   bool quietly = false);

// NAME=value settings for the application. `ours` are the libraries to preload: none for an
// unprotected one, and otherwise first the interceptor.
std::vector<std::string> application_environment(const DeviceChoice& device,
                                                 const std::vector<std::string>& ours);

}  // namespace reprise
