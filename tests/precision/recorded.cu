// Launches whose answers are known, for the test of bench/precision.py. With an argument, the last
// one faults.

#include "tests/end_to_end/programs/program.h"

constexpr unsigned kWords = 64;

__constant__ uint32_t factor;

extern "C" __global__ void scale(uint32_t* out, const uint32_t* in) {
  out[threadIdx.x] = in[threadIdx.x] * factor;
}

// Whether this is idempotent depends on memory, so no analysis of its arguments may say that it is.
extern "C" __global__ void count_if(uint32_t* counts, const uint32_t* flag) {
  if (*flag != 0) ++counts[threadIdx.x];
}

int main(int argc, char**) {
  uint32_t* a = device_words(kWords, 1);
  uint32_t* b = device_words(kWords, 2);
  const uint32_t three = 3;
  CHECK(cudaMemcpyToSymbol(factor, &three, sizeof three));
  for (int i = 0; i < 3; ++i) scale<<<1, kWords>>>(b, a);
  scale<<<1, kWords>>>(a, a);
  count_if<<<1, kWords>>>(b, a);
  CHECK(cudaMemset(a, 0, sizeof *a));
  count_if<<<1, kWords>>>(b, a);
  if (argc > 1) scale<<<1, 2 * kWords>>>(b, a);
  CHECK(cudaDeviceSynchronize());
}
