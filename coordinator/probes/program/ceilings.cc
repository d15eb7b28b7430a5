// The most that the device gets from its memory and its arithmetic, by two kernels of our own.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/function_ref.h"
#include "common/base/types.h"
#include "common/device/kernels.h"
#include "coordinator/probes/program/experiments.h"
#include "coordinator/probes/program/gpu.h"

namespace reprise::probe {
namespace {

constexpr unsigned kBlockThreads = 256;
// Larger than a GPU's cache, and small beside its memory.
constexpr uint64_t kMostBufferBytes = 256 * kMiB;
constexpr uint64_t kMostThreads = 1 << 24;
// Long beside a launch, and short enough for a slow device.
constexpr double kEnoughSeconds = 0.005;
constexpr int kTries = 5;

// Of the quickest run at the first size that takes long enough, in units of `size` a second.
Result<double> best_rate(const Gpu& gpu, uint64_t size, uint64_t most,
                         FunctionRef<Status(uint64_t)> launch) {
  for (;; size *= 2) {
    double best_seconds = 1e9;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const Deadline start = Clock::now();
      REPRISE_TRY(launch(size));
      REPRISE_CALL(gpu.driver, cuCtxSynchronize);
      best_seconds =
          std::min(best_seconds, std::chrono::duration<double>(Clock::now() - start).count());
      if (best_seconds < kEnoughSeconds && size < most) break;
    }
    if (best_seconds >= kEnoughSeconds || size >= most)
      return static_cast<double>(size) / best_seconds;
  }
}

Status launch(const Gpu& gpu, const char* name, uint64_t threads, std::array<void*, 2> arguments) {
  CUfunction kernel = nullptr;
  REPRISE_CALL(gpu.driver, cuModuleGetFunction, &kernel, gpu.module, name);
  REPRISE_CALL(gpu.driver, cuLaunchKernel, kernel, threads / kBlockThreads, 1, 1, kBlockThreads, 1,
               1, 0, nullptr, arguments.data(), nullptr);
  return {};
}

}  // namespace

Outcome measure_ceilings() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  CUdeviceptr to = 0;
  CUdeviceptr from = 0;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &to, kMostBufferBytes);
  REPRISE_CALL(gpu.driver, cuMemAlloc, &from, kMostBufferBytes);
  // Beyond the buffer's size it is copied again.
  const double copied =
      REPRISE_TRY(best_rate(gpu, kMiB, 64 * kMostBufferBytes, [&](uint64_t bytes) -> Status {
        const uint64_t each = std::min(bytes, kMostBufferBytes);
        for (; bytes != 0; bytes -= each)
          REPRISE_TRY(launch(gpu, kStreamKernel, each / kStreamBytesPerThread, {&to, &from}));
        return Status();
      }));
  float factor = 0.5F;
  const double threads =
      REPRISE_TRY(best_rate(gpu, kBlockThreads, kMostThreads, [&](uint64_t count) {
        return launch(gpu, kMultiplyAddKernel, count, {&to, &factor});
      }));
  return fmt::format(R"({{"bytes_per_second": {:.4g}, "operations_per_second": {:.4g}}})",
                     2 * copied, threads * 2 * kMultiplyAddsPerThread);
}

}  // namespace reprise::probe
