// A kernel whose result shows any launch that is lost, repeated or out of order.
#pragma once

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 256;
constexpr size_t kBytes = kWords * sizeof(uint32_t);

__global__ void stir_words(uint32_t* to, const uint32_t* from, uint32_t salt) {
  const uint32_t mixed = to[threadIdx.x] * 31 + from[threadIdx.x] + salt;
  to[threadIdx.x] = mixed ^ (mixed >> 13);
}

inline void stir(uint32_t* to, const uint32_t* from, uint32_t salt, cudaStream_t stream = nullptr) {
  stir_words<<<1, kWords, 0, stream>>>(to, from, salt);
  CHECK(cudaGetLastError());
}
