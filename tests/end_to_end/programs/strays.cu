// strays none|write|read: a scatter and a gather, whose footprints trust their indices to stay in
// their buffers. With `write` the scatter's do not, and with `read` the gather's reach its output.
#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 256;

extern "C" __global__ void scatter(uint32_t* out, const int* index) {
  out[index[threadIdx.x]] = threadIdx.x;
}

extern "C" __global__ void gather(uint32_t* out, const uint32_t* in, const int* index) {
  out[threadIdx.x] = in[index[threadIdx.x]] + 1;
}

// Only every other word, so that the footprint has gaps.
extern "C" __global__ void stripe(uint32_t* out) { out[2 * threadIdx.x] += 5; }

const int* indices_from(ptrdiff_t first) {
  CHECK(first < INT32_MIN || first > INT32_MAX - kWords);
  std::vector<int> indices(kWords);
  for (int i = 0; i < kWords; ++i) indices[i] = static_cast<int>(first) + i;
  uint32_t* data = device_words(kWords, 0);
  CHECK(cudaMemcpy(data, indices.data(), kWords * sizeof(int), cudaMemcpyHostToDevice));
  return reinterpret_cast<int*>(data);
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string stray = argv[1];
  uint32_t* a = device_words(kWords, 1);
  uint32_t* b = device_words(kWords, 2);
  const int* own = indices_from(0);
  const int* others = indices_from(b - a);
  stripe<<<1, kWords / 2>>>(a);
  scatter<<<1, kWords>>>(a, stray == "write" ? others : own);
  gather<<<1, kWords>>>(b, a, stray == "read" ? others : own);
  std::printf("sums %08x %08x\n", checksum(a, kWords), checksum(b, kWords));
}
