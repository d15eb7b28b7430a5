// How the runtime and NCCL reach the driver: by dlopen, dlsym and cuGetProcAddress, as NVIDIA's
// libraries do, so that an interceptor meets the same routes as on a GPU.
#pragma once

#include <atomic>

#include "cpu_device/shared/entry.h"
#include "cpu_device/shared/headers.h"

// The driver function that cuda.h means by `name`, looked up at its first use. Inside a
// PerThreadScope it is the per-thread variant.
#define DRIVER(name)                                                 \
  ([] {                                                              \
    static constinit ::reprise::cpu::DriverFunction function{#name}; \
    return reinterpret_cast<decltype(&name)>(function.address());    \
  }())

namespace reprise::cpu {

// A symbol of libcuda.so.1. If there is none, says so and ends the process.
[[nodiscard]] void* driver_symbol(const char* name);

class DriverFunction {
 public:
  constexpr explicit DriverFunction(const char* base_name) : base_name_(base_name) {}
  [[nodiscard]] void* address();

 private:
  const char* base_name_;
  std::atomic<void*> legacy_{nullptr};
  std::atomic<void*> per_thread_{nullptr};
};

}  // namespace reprise::cpu
