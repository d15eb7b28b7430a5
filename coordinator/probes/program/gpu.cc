#include "coordinator/probes/program/gpu.h"

#include <unistd.h>

#include <numeric>

#include "common/base/types.h"
#include "common/device/kernels.h"

namespace reprise::probe {

std::vector<uint32_t> words_after(uint32_t steps) {
  std::vector<uint32_t> words(kWords);
  std::iota(words.begin(), words.end(), 0);
  for (uint32_t step = 0; step < steps; ++step) {
    for (uint32_t& word : words) word = word * kStirFactor + 1;
  }
  return words;
}

Result<Gpu> Gpu::open(int ordinal) {
  Gpu gpu{REPRISE_TRY(Driver::load())};
  int count = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
  REPRISE_CALL(gpu.driver, cuInit, 0);
  REPRISE_CALL(gpu.driver, cuDeviceGetCount, &count);
  if (count == 0) return Error{"the driver shows no device"};
  REPRISE_CALL(gpu.driver, cuDeviceGet, &device, ordinal % count);
  REPRISE_CALL(gpu.driver, cuDevicePrimaryCtxRetain, &context, device);
  REPRISE_CALL(gpu.driver, cuCtxSetCurrent, context);
  REPRISE_CALL(gpu.driver, cuModuleLoadData, &gpu.module, kernels_ptx());
  REPRISE_CALL(gpu.driver, cuModuleGetFunction, &gpu.kernel, gpu.module, kStirKernel);
  return gpu;
}

Status Gpu::fill(CUdeviceptr words) const {
  REPRISE_CALL(driver, cuMemcpyHtoD, words, words_after(0).data(), kWordsBytes);
  REPRISE_CALL(driver, cuCtxSynchronize);
  return {};
}

Status Gpu::step(CUdeviceptr words, CUstream stream) const {
  void* argument = &words;
  REPRISE_CALL(driver, cuLaunchKernel, kernel, 1, 1, 1, kWords, 1, 1, 0, stream, &argument,
               nullptr);
  return {};
}

Status Gpu::expect(CUdeviceptr words, uint32_t steps) const {
  std::vector<uint32_t> found(kWords);
  REPRISE_CALL(driver, cuCtxSynchronize);
  REPRISE_CALL(driver, cuMemcpyDtoH, found.data(), words, kWordsBytes);
  if (found != words_after(steps))
    return Error{"device memory does not hold what was written there"};
  return {};
}

Result<double> Gpu::cycle() const {
  REPRISE_CALL(driver, cuCtxSynchronize);
  const Deadline start = Clock::now();
  CUcheckpointLockArgs lock{.timeoutMs = 10'000};
  CUcheckpointCheckpointArgs checkpoint{};
  CUcheckpointRestoreArgs restore{};
  CUcheckpointUnlockArgs unlock{};
  REPRISE_CALL(driver, cuCheckpointProcessLock, getpid(), &lock);
  REPRISE_CALL(driver, cuCheckpointProcessCheckpoint, getpid(), &checkpoint);
  REPRISE_CALL(driver, cuCheckpointProcessRestore, getpid(), &restore);
  REPRISE_CALL(driver, cuCheckpointProcessUnlock, getpid(), &unlock);
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace reprise::probe
