// Three threads, each with 100 launches on its own default stream. No MPI.
#include <thread>

#include "tests/end_to_end/programs/program.h"

constexpr int kThreads = 3;
constexpr int kWords = 64;

__global__ void stir(uint32_t* state, uint32_t salt) {
  state[threadIdx.x] = state[threadIdx.x] * 69069 + salt;
}

int main() {
  uint32_t sums[kThreads] = {};
  std::vector<std::thread> threads;
  for (uint32_t& sum : sums) {
    threads.emplace_back([&sum, seed = threads.size()] {
      uint32_t* state = device_words(kWords, seed);
      for (int step = 1; step <= 100; ++step) {
        stir<<<1, kWords>>>(state, sum + step);
        if (step % 10 == 0) sum = checksum(state, kWords);
      }
      CHECK(cudaFree(state));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const uint32_t sum : sums) std::printf("sum %08x\n", sum);
}
