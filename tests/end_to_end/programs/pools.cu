// Two launches a step. The state moves to a new block in every step, on one of two streams.
#include "tests/end_to_end/programs/stir.h"

uint64_t usage(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  uint64_t bytes = 0;
  CHECK(cudaMemPoolGetAttribute(pool, attribute, &bytes));
  return bytes;
}

int main() {
  cudaStream_t streams[2];
  cudaEvent_t done = nullptr;
  for (cudaStream_t& stream : streams) CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreate(&done));
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  properties.maxSize = 64 << 20;
  cudaMemPool_t pool = nullptr;
  CHECK(cudaMemPoolCreate(&pool, &properties));
  uint64_t threshold = UINT64_MAX;
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));

  uint32_t* state = nullptr;
  CHECK(cudaMallocAsync(&state, kBytes, streams[0]));
  CHECK(cudaMemsetAsync(state, 7, kBytes, streams[0]));
  for (int step = 0; step < 12; ++step) {
    cudaStream_t stream = streams[step / 3 % 2];
    CHECK(cudaStreamWaitEvent(stream, done));
    uint32_t* scratch = nullptr;
    uint32_t* next = nullptr;
    CHECK(cudaMallocAsync(&scratch, kBytes, stream));
    CHECK(cudaMemsetAsync(scratch, step, kBytes, stream));
    stir(scratch, state, step, stream);
    CHECK(cudaFreeAsync(state, stream));
    CHECK(cudaMallocFromPoolAsync(&next, step % 4 == 0 ? 4 << 20 : kBytes, pool, stream));
    CHECK(cudaMemsetAsync(next, 1, kBytes, stream));
    stir(next, scratch, step, stream);
    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaEventRecord(done, stream));
    state = next;
    if (step == 7) CHECK(cudaMemPoolTrimTo(pool, 0));
  }
  std::printf("%08x\n", checksum(state, kWords));
  CHECK(usage(pool, cudaMemPoolAttrUsedMemCurrent) != kBytes);
  CHECK(usage(pool, cudaMemPoolAttrUsedMemHigh) < (4 << 20));
  CHECK(usage(pool, cudaMemPoolAttrReleaseThreshold) != threshold);
  void* large = nullptr;
  CHECK(cudaMallocFromPoolAsync(&large, 1 << 30, pool, streams[0]) != cudaErrorMemoryAllocation);
  CHECK(cudaFree(state));
  CHECK(usage(pool, cudaMemPoolAttrUsedMemCurrent) != 0);
  CHECK(cudaMemPoolDestroy(pool));
}
