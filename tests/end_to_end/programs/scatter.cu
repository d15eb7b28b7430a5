// scatter: eight launches that each write only where their input says, and read nothing of that.
#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 256;

__global__ void keep_odd(uint32_t* out, const uint32_t* in, uint32_t salt) {
  const uint32_t word = in[threadIdx.x] * salt >> 8;
  if (word % 2 == 1) out[threadIdx.x] = word;
}

int main() {
  const uint32_t* in = device_words(kWords, 1);
  uint32_t* out = device_words(kWords, 2);
  for (uint32_t step = 0; step < 8; ++step) {
    keep_odd<<<1, kWords>>>(out, in, 2 * step + 3);
    std::printf("%08x\n", checksum(out, kWords));
  }
}
