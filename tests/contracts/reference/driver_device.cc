#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "tests/contracts/reference/device.h"

namespace reference {
namespace {

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "reference library: driver error %d\n", result);
  std::exit(1);
}

CUmodule load_kernels() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_kernels), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("reference_kernels.ptx");
  CUmodule module = nullptr;
  check(cuModuleLoad(&module, path.c_str()));
  return module;
}

}  // namespace

// With attributes, as NVIDIA's libraries launch on recent GPUs.
void launch(const char* kernel, const void* arguments, size_t, int64_t threads, void* stream) {
  static CUmodule module = load_kernels();
  CUfunction function = nullptr;
  check(cuModuleGetFunction(&function, module, kernel));
  CUlaunchAttribute attributes[] = {
      {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN},
  };
  const auto blocks = static_cast<unsigned>((threads + kBlockThreads - 1) / kBlockThreads);
  const CUlaunchConfig config{
      blocks, 1, 1, kBlockThreads, 1, 1, 0, static_cast<CUstream>(stream), attributes, 2};
  void* parameter = const_cast<void*>(arguments);
  check(cuLaunchKernelEx(&config, function, &parameter, nullptr));
}

void zero(void* start, size_t size_bytes, void* stream) {
  check(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(start), 0, size_bytes,
                        static_cast<CUstream>(stream)));
}

void upload(void* to, const void* from, size_t size_bytes, void* stream) {
  check(cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(to), from, size_bytes,
                          static_cast<CUstream>(stream)));
}

void* allocate(size_t size_bytes) {
  CUdeviceptr start = 0;
  check(cuMemAlloc(&start, size_bytes));
  check(cuMemsetD8(start, 0, size_bytes));
  check(cuCtxSynchronize());
  return reinterpret_cast<void*>(start);
}

}  // namespace reference
