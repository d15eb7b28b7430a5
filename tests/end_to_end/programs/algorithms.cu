// CUB and Thrust, each step checked against the standard library. No MPI.
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>

#include "tests/end_to_end/programs/program.h"

// Several tiles, so that blocks look back at earlier ones.
constexpr int kWords = 20011;
using Words = std::vector<uint32_t>;

struct Stir {
  __host__ __device__ uint32_t operator()(uint32_t x) const { return (x ^ x >> 13) * 69069 + 1; }
};
struct IsOdd {
  __host__ __device__ bool operator()(uint32_t x) const { return x % 2 == 1; }
};

Words download(const uint32_t* data, size_t count) {
  Words words(count);
  CHECK(cudaMemcpy(words.data(), data, count * sizeof *data, cudaMemcpyDeviceToHost));
  return words;
}

// Calls `algorithm` as CUB wants: once for the size of its scratch memory, and once to work.
template <typename Algorithm>
void with_scratch(Algorithm algorithm) {
  size_t size_bytes = 0;
  void* scratch = nullptr;
  CHECK(algorithm(scratch, size_bytes));
  CHECK(cudaMalloc(&scratch, size_bytes));
  CHECK(algorithm(scratch, size_bytes));
  CHECK(cudaFree(scratch));
}

int main() {
  uint32_t* a = device_words(kWords, 1);
  uint32_t* b = device_words(kWords, 2);
  uint32_t* number = device_words(1, 3);
  Words twin = download(a, kWords);
  for (int step = 0; step < 2; ++step) {
    thrust::transform(thrust::device, a, a + kWords, a, Stir());
    std::transform(twin.begin(), twin.end(), twin.begin(), Stir());
    CHECK(download(a, kWords) != twin);

    with_scratch(
        [&](void* p, size_t& n) { return cub::DeviceRadixSort::SortKeys(p, n, a, b, kWords); });
    std::sort(twin.begin(), twin.end());
    CHECK(download(b, kWords) != twin);

    with_scratch(
        [&](void* p, size_t& n) { return cub::DeviceScan::InclusiveSum(p, n, b, a, kWords); });
    std::partial_sum(twin.begin(), twin.end(), twin.begin());
    CHECK(download(a, kWords) != twin);

    with_scratch([&](void* p, size_t& n) {
      return cub::DeviceSelect::If(p, n, a, b, number, kWords, IsOdd());
    });
    Words odd;
    std::copy_if(twin.begin(), twin.end(), std::back_inserter(odd), IsOdd());
    CHECK(download(b, download(number, 1)[0]) != odd);

    with_scratch(
        [&](void* p, size_t& n) { return cub::DeviceReduce::Sum(p, n, a, number, kWords); });
    CHECK(download(number, 1)[0] != std::accumulate(twin.begin(), twin.end(), 0U));
    std::printf("step %d: %08x\n", step, checksum(a, kWords));
  }
}
