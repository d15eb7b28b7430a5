// A driver API program that reaches cuLaunchKernel by four routes, four times each. No MPI.
#include <cuda.h>
#include <dlfcn.h>

#include "tests/end_to_end/programs/program.h"
#include "tests/end_to_end/programs/scale_ptx.h"

constexpr int kWords = 32;

void* look_up(decltype(&cuGetProcAddress) through, const char* name) {
  void* found = nullptr;
  CHECK(through(name, &found, CUDA_VERSION, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
  return found;
}

int main() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction scale = nullptr;
  CUdeviceptr state = 0;
  CUdeviceptr scratch = 0;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, kScalePtx));
  CHECK(cuModuleGetFunction(&scale, module, "scale"));
  CHECK(cuMemAlloc(&state, kWords * sizeof(uint32_t)));
  CHECK(cuMemsetD32(state, 1, kWords));

  const auto looked_up_itself =
      reinterpret_cast<decltype(&cuGetProcAddress)>(look_up(cuGetProcAddress, "cuGetProcAddress"));
  void* const routes[] = {reinterpret_cast<void*>(&cuLaunchKernel),
                          dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"),
                          look_up(cuGetProcAddress, "cuLaunchKernel"),
                          look_up(looked_up_itself, "cuLaunchKernel")};
  for (uint32_t launch = 0; launch < 16; ++launch) {
    void* arguments[] = {&state, &scratch};
    CHECK(reinterpret_cast<decltype(&cuLaunchKernel)>(routes[launch % 4])(
        scale, 1, 1, 1, kWords, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuCtxSynchronize());
  }
  uint32_t words[kWords];
  CHECK(cuMemcpyDtoH(words, state, sizeof words));
  for (const uint32_t word : words) std::printf("%08x\n", word);
}
