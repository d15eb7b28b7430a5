#include <cuda_runtime_api.h>

#include <cstdio>

extern "C" int ncclOfALaterVersion();

extern "C" __attribute__((visibility("default"))) void run() {
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  std::printf("%s, %d devices, %d\n", cudaGetErrorName(error), devices, ncclOfALaterVersion());
}
