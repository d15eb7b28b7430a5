// Each of these makes some state, uses it, takes it through the driver's checkpoint, and uses it
// again.
#include <fmt/core.h>

#include "common/base/function_ref.h"
#include "coordinator/probes/program/experiments.h"
#include "coordinator/probes/program/gpu.h"

namespace reprise::probe {
namespace {

Outcome use_around_cycle(const Gpu& gpu, CUdeviceptr words, FunctionRef<Status()> step) {
  REPRISE_TRY(gpu.fill(words));
  REPRISE_TRY(step());
  const double seconds = REPRISE_TRY(gpu.cycle());
  REPRISE_TRY(step());
  REPRISE_TRY(gpu.expect(words, 2));
  return fmt::format("a checkpoint and a restore take {:.2f} s", seconds);
}

Outcome use_around_cycle(const Gpu& gpu, CUdeviceptr words) {
  return use_around_cycle(gpu, words, [&] { return gpu.step(words); });
}

}  // namespace

Outcome cycle_with_device_memory() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  CUdeviceptr words = 0;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &words, kWordsBytes);
  return use_around_cycle(gpu, words);
}

Outcome cycle_with_pinned_memory() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  void* words = nullptr;
  REPRISE_CALL(gpu.driver, cuMemHostAlloc, &words, kWordsBytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return use_around_cycle(gpu, reinterpret_cast<CUdeviceptr>(words));
}

Outcome cycle_with_pool() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  CUdeviceptr words = 0;
  REPRISE_CALL(gpu.driver, cuMemAllocAsync, &words, kWordsBytes, nullptr);
  return use_around_cycle(gpu, words);
}

Outcome cycle_with_graph() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  CUdeviceptr words = 0;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &words, kWordsBytes);
  REPRISE_CALL(gpu.driver, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  REPRISE_CALL(gpu.driver, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  REPRISE_TRY(gpu.step(words, stream));
  REPRISE_CALL(gpu.driver, cuStreamEndCapture, stream, &graph);
  REPRISE_CALL(gpu.driver, cuGraphInstantiateWithFlags, &instance, graph, 0);
  return use_around_cycle(gpu, words, [&] {
    return gpu.driver.check(gpu.driver.cuGraphLaunch(instance, stream), "cuGraphLaunch");
  });
}

}  // namespace reprise::probe
