// Times kernel launches of several kinds. Prints one JSON object: for each kind, the nanoseconds
// per launch spent in the call while the device is busy with earlier work, and from the first
// launch on an idle device until it has finished.

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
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

// The launches that follow only queue. Any wait among them shows as 10 us for each of a batch.
void keep_device_busy() {
  check(cudaLaunchHostFunc(
      nullptr, [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }, nullptr));
}

template <typename Launch>
void measure(const char* kind, const char* separator, Launch launch) {
  using Clock = std::chrono::system_clock;  // The steady one would leave out a checkpoint.
  int count = 0;
  const auto time_batch = [&](bool to_completion) {
    const auto start = Clock::now();
    for (int i = 0; i < kLaunchesPerBatch; ++i) launch(count++);
    if (to_completion) check(cudaDeviceSynchronize());
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() /
           kLaunchesPerBatch;
  };
  std::vector<double> in_call;
  std::vector<double> to_end;
  for (int batch = 0; batch < kBatches; ++batch) {
    keep_device_busy();
    in_call.push_back(time_batch(false));
    check(cudaDeviceSynchronize());
    to_end.push_back(time_batch(true));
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
