// Uses the runtime as ordinary programs do, and ends with status 1 at the first wrong answer.

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define REQUIRE(...) require(__VA_ARGS__, #__VA_ARGS__)
#define OK(...) require((__VA_ARGS__) == cudaSuccess, #__VA_ARGS__)

void require(bool holds, const char* what) {
  if (holds) return;
  std::printf("failed: %s (%s)\n", what, cudaGetErrorName(cudaPeekAtLastError()));
  std::exit(1);
}

__constant__ int factor = 1;
__device__ int total;

__global__ void scale(int* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&total, values[i] *= factor);
}

__global__ void greet(int number) { printf("kernel says %d\n", number); }

void check_devices() {
  cudaDeviceProp properties;
  OK(cudaGetDeviceProperties(&properties, 0));
  REQUIRE(properties.warpSize == 32 && properties.maxThreadsDim[2] == 64);
  REQUIRE(cudaSetDevice(1000) == cudaErrorInvalidDevice);
  REQUIRE(cudaGetLastError() == cudaErrorInvalidDevice);
  OK(cudaGetLastError());
}

void check_symbols_and_mapped_memory() {
  int* values = nullptr;
  OK(cudaHostAlloc(&values, 2 * sizeof(int), cudaHostAllocMapped));
  values[0] = 1;
  values[1] = 2;
  int number = 5;
  OK(cudaMemcpyToSymbol(factor, &number, sizeof number));
  scale<<<1, 32>>>(values, 2);
  OK(cudaMemcpyFromSymbol(&number, total, sizeof number));
  REQUIRE(number == 15 && values[1] == 10);
  REQUIRE(cudaMemcpyFromSymbol(&number, total, sizeof number, 1) == cudaErrorInvalidValue);
  cudaGetLastError();
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, values));
  REQUIRE(attributes.type == cudaMemoryTypeHost);
  OK(cudaPointerGetAttributes(&attributes, &number));
  REQUIRE(attributes.type == cudaMemoryTypeUnregistered);
  OK(cudaFreeHost(values));
}

void check_pitched_memory() {
  char text[] = "abcdef";
  char* rows = nullptr;
  size_t pitch = 0;
  OK(cudaMallocPitch(&rows, &pitch, 3, 2));
  OK(cudaMemcpy2D(rows, pitch, text, 3, 3, 2, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(rows + 1, pitch, '-', 1, 2));
  OK(cudaMemcpy2D(text, 3, rows, pitch, 3, 2, cudaMemcpyDefault));
  REQUIRE(std::strcmp(text, "a-cd-f") == 0);
  OK(cudaFree(rows));
}

void check_launches() {
  greet<<<1, 2000>>>(0);
  REQUIRE(cudaGetLastError() == cudaErrorInvalidConfiguration);
  int grid = 0;
  int block = 0;
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, scale));
  REQUIRE(grid > 0 && block == 1024);

  cudaEvent_t start;
  cudaEvent_t end;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  OK(cudaEventRecord(start));
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, nullptr, 0};
  OK(cudaLaunchKernelEx(&config, greet, 7));
  OK(cudaEventRecord(end));
  OK(cudaEventSynchronize(end));
  float milliseconds = -1;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  REQUIRE(milliseconds >= 0);
}

void check_reset_and_faults() {
  OK(cudaDeviceReset());
  int number = 0;
  OK(cudaMemcpyFromSymbol(&number, factor, sizeof number));
  REQUIRE(number == 1);
  scale<<<1, 1>>>(&number, 1);  // Pageable host memory.
  REQUIRE(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  REQUIRE(cudaGetLastError() == cudaErrorIllegalAddress);
  REQUIRE(cudaMemcpyFromSymbol(&number, factor, sizeof number) == cudaErrorIllegalAddress);
}

int main() {
  check_devices();
  check_symbols_and_mapped_memory();
  check_pitched_memory();
  check_launches();
  check_reset_and_faults();
  std::puts("done");
}
