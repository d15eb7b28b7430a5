// One kernel, launched out of place, in place, and on two halves of one allocation. No MPI.
#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 1024;
constexpr int kBlock = 128;

__global__ void triple(const uint32_t* in, uint32_t* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 3 * in[i];
}

int main() {
  const uint32_t* a = device_words(kWords, 1);
  uint32_t* b = device_words(kWords, 2);
  triple<<<kWords / kBlock, kBlock>>>(a, b, kWords);
  triple<<<kWords / kBlock, kBlock>>>(b, b, kWords);
  triple<<<kWords / kBlock, kBlock>>>(b, b + kWords / 2, kWords / 2);
  std::printf("sum %08x\n", checksum(b, kWords));
}
