// Indices that stay in their buffer, though the kernel's pointer is not in it. The argument is the
// size of a buffer, in words.
#include "tests/end_to_end/programs/program.h"

constexpr int kThreads = 256;

__global__ void gather_from_end(uint32_t* out, const uint32_t* end, const int* index, int words) {
  out[words - index[threadIdx.x]] = end[-index[threadIdx.x]] * 3 + 1;
}

__global__ void add_from_end(uint32_t* end, const int* index) {
  atomicAdd(&end[-index[threadIdx.x]], 1);
}

// The stride is the distance between two buffers.
__global__ void gather_in_batch(uint32_t* out, const uint32_t* first, int64_t stride,
                                const int* index) {
  const uint32_t value = (first + blockIdx.x * stride)[index[threadIdx.x] - 1];
  if (blockIdx.x == 1) out[threadIdx.x] = value * 3 + 1;
  if (blockIdx.x == 0) out[kThreads + threadIdx.x] = value;
}

__global__ void gather(uint32_t* out, const uint32_t* in, const int* index) {
  out[threadIdx.x] = in[index[threadIdx.x]];
}

int main(int /*argc*/, char** argv) {
  const int words = std::atoi(argv[1]);
  uint32_t* first = device_words(words, 1);
  uint32_t* second = device_words(words, 2);
  int* index = reinterpret_cast<int*>(device_words(kThreads, 0));
  int indices[kThreads];
  for (int i = 0; i < kThreads; ++i) indices[i] = i + 1;
  CHECK(cudaMemcpy(index, indices, sizeof indices, cudaMemcpyHostToDevice));
  const auto show = [&] {
    std::printf("%u %u\n", checksum(first, words), checksum(second, words));
  };

  gather_from_end<<<1, kThreads>>>(first, first + words, index, words);
  show();
  add_from_end<<<1, kThreads>>>(first + words, index);
  show();
  gather_in_batch<<<2, kThreads>>>(second, first, second - first, index);
  show();
  gather<<<1, kThreads>>>(first, second, index);
  show();
}
