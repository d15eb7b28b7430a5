// A driver API program that reaches cuLaunchKernel by four routes, four times each. No MPI.
#include <cuda.h>
#include <dlfcn.h>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 32;
constexpr const char* kModule = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry stir(.param .u64 state, .param .u32 salt) {
  .reg .b32 %r<4>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd0, [state];
  ld.param.u32 %r0, [salt];
  cvta.to.global.u64 %rd1, %rd0;
  mov.u32 %r1, %tid.x;
  mul.wide.u32 %rd2, %r1, 4;
  add.s64 %rd3, %rd1, %rd2;
  ld.global.u32 %r2, [%rd3];
  mad.lo.u32 %r3, %r2, 69069, %r0;
  st.global.u32 [%rd3], %r3;
  ret;
}
)";

void* look_up(decltype(&cuGetProcAddress) through, const char* name) {
  void* found = nullptr;
  CHECK(through(name, &found, CUDA_VERSION, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
  return found;
}

int main() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction stir = nullptr;
  CUdeviceptr state = 0;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, kModule));
  CHECK(cuModuleGetFunction(&stir, module, "stir"));
  CHECK(cuMemAlloc(&state, kWords * sizeof(uint32_t)));
  CHECK(cuMemsetD32(state, 1, kWords));

  const auto looked_up_itself =
      reinterpret_cast<decltype(&cuGetProcAddress)>(look_up(cuGetProcAddress, "cuGetProcAddress"));
  void* const routes[] = {reinterpret_cast<void*>(&cuLaunchKernel),
                          dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"),
                          look_up(cuGetProcAddress, "cuLaunchKernel"),
                          look_up(looked_up_itself, "cuLaunchKernel")};
  for (uint32_t launch = 0; launch < 16; ++launch) {
    void* arguments[] = {&state, &launch};
    CHECK(reinterpret_cast<decltype(&cuLaunchKernel)>(routes[launch % 4])(
        stir, 1, 1, 1, kWords, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuCtxSynchronize());
  }
  uint32_t words[kWords];
  CHECK(cuMemcpyDtoH(words, state, sizeof words));
  for (const uint32_t word : words) std::printf("%08x\n", word);
}
