// Blocks that wait for each other, and stage their input through asynchronous copies. No MPI.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>

#include "tests/end_to_end/programs/program.h"

namespace cg = cooperative_groups;

constexpr int kBlocks = 6;
constexpr int kThreads = 64;
constexpr int kWords = kBlocks * kThreads;
constexpr int kRounds = 3;

__host__ __device__ uint32_t mix(uint32_t own, uint32_t other) {
  return own * 69069 + (other >> 3);
}

// Each word takes in one of the next block's.
__global__ void relax(uint32_t* state) {
  const cg::grid_group grid = cg::this_grid();
  const unsigned i = grid.thread_rank();
  for (int round = 0; round < kRounds; ++round) {
    const uint32_t other = state[(i + kThreads) % kWords];
    grid.sync();
    state[i] = mix(state[i], other);
    grid.sync();
  }
}

// Each word takes in its mirror image within the block. All its reads are asynchronous copies.
__global__ void mirror(uint32_t* state) {
  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  alignas(16) __shared__ uint32_t tile[kThreads];
  __shared__ uint32_t own[kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Barrier barrier;
  const cg::thread_block block = cg::this_thread_block();
  uint32_t* words = state + blockIdx.x * kThreads;
  if (threadIdx.x == 0) init(&barrier, kThreads);
  block.sync();
  cuda::memcpy_async(block, tile, words, cuda::aligned_size_t<16>(sizeof tile), barrier);
  __pipeline_memcpy_async(&own[threadIdx.x], &words[threadIdx.x], sizeof *own);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  barrier.arrive_and_wait();
  words[threadIdx.x] = mix(own[threadIdx.x], tile[kThreads - 1 - threadIdx.x]);
}

std::vector<uint32_t> download(const uint32_t* state) {
  std::vector<uint32_t> words(kWords);
  CHECK(cudaMemcpy(words.data(), state, kWords * sizeof *state, cudaMemcpyDeviceToHost));
  return words;
}

void mix_with(std::vector<uint32_t>& words, int (*partner)(int)) {
  const std::vector<uint32_t> old = words;
  for (int i = 0; i < kWords; ++i) words[i] = mix(old[i], old[partner(i)]);
}

int main() {
  uint32_t* state = device_words(kWords, 1);
  std::vector<uint32_t> twin = download(state);
  void* arguments[] = {&state};
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  const cudaLaunchConfig_t config{kBlocks, kThreads, 0, nullptr, &attribute, 1};
  for (int step = 0; step < 8; ++step) {
    CHECK(step % 2 == 0 ? cudaLaunchCooperativeKernel(relax, kBlocks, kThreads, arguments)
                        : cudaLaunchKernelEx(&config, relax, state));
    mirror<<<kBlocks, kThreads>>>(state);
    for (int round = 0; round < kRounds; ++round) {
      mix_with(twin, [](int i) { return (i + kThreads) % kWords; });
    }
    mix_with(twin, [](int i) { return i ^ (kThreads - 1); });
    CHECK(download(state) != twin);
  }
  CHECK(cudaLaunchCooperativeKernel(relax, 1 << 20, kThreads, arguments) !=
        cudaErrorCooperativeLaunchTooLarge);
  std::printf("sum %08x\n", checksum(state, kWords));
}
