// Times kernel launches of several kinds. Prints one JSON object: for each kind, the nanoseconds
// per launch spent in the launch call, and from the first launch until the device has finished.

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kElements = 32;  // One warp: the less the kernel does, the more an overhead shows.
constexpr int kBuffers = 512;
constexpr int kLaunchesPerBatch = 200;
constexpr int kBatches = 300;

__global__ void scale(float* out, const float* in, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] * factor;
}

void check(cudaError_t code) {
  if (code == cudaSuccess) return;
  std::fprintf(stderr, "launches: %s\n", cudaGetErrorString(code));
  std::exit(1);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

template <typename Launch>
void measure(const char* kind, const char* separator, Launch launch) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> in_call;
  std::vector<double> to_end;
  for (int batch = 0, count = 0; batch < kBatches; ++batch) {
    const auto start = Clock::now();
    const auto each = [&] {
      return std::chrono::duration<double, std::nano>(Clock::now() - start).count() /
             kLaunchesPerBatch;
    };
    for (int i = 0; i < kLaunchesPerBatch; ++i) launch(count++);
    in_call.push_back(each());
    check(cudaDeviceSynchronize());
    to_end.push_back(each());
  }
  std::printf("\"%s\": {\"in the call\": %.1f, \"to completion\": %.1f}%s", kind, median(in_call),
              median(to_end), separator);
}

int main() {
  float* memory = nullptr;
  check(cudaMalloc(&memory, (kBuffers + 1) * kElements * sizeof(float)));
  check(cudaMemset(memory, 0, (kBuffers + 1) * kElements * sizeof(float)));
  float* const input = memory + kBuffers * kElements;

  std::printf("{");
  measure("idempotent", ", ", [&](int i) { scale<<<1, kElements>>>(memory, input, i, kElements); });
  measure("in place", ", ", [&](int i) { scale<<<1, kElements>>>(memory, memory, i, kElements); });
  measure("changing pointers", "}\n", [&](int i) {
    scale<<<1, kElements>>>(memory + i % kBuffers * kElements, input, i, kElements);
  });
  check(cudaGetLastError());
}
