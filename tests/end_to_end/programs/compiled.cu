// Compiles a kernel with NVRTC at each step, and loads it directly or through the linker. No MPI.
#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 64;

std::string ptx_that_adds(int number) {
  const std::string source =
      "extern \"C\" __global__ void k(unsigned* x) { x[threadIdx.x] = 3 * x[threadIdx.x] + " +
      std::to_string(number) + "; }";
  nvrtcProgram program = nullptr;
  size_t size_bytes = 0;
  CHECK(nvrtcCreateProgram(&program, source.c_str(), "k.cu", 0, nullptr, nullptr));
  CHECK(nvrtcCompileProgram(program, 0, nullptr));
  CHECK(nvrtcGetPTXSize(program, &size_bytes));
  std::string ptx(size_bytes, '\0');
  CHECK(nvrtcGetPTX(program, ptx.data()));
  CHECK(nvrtcDestroyProgram(&program));
  return ptx;
}

int main() {
  uint32_t* state = device_words(kWords, 1);
  uint32_t twin = 0;
  CHECK(cudaMemcpy(&twin, state, sizeof twin, cudaMemcpyDeviceToHost));
  void* arguments[] = {&state};
  for (int step = 0; step < 4; ++step) {
    std::string ptx = ptx_that_adds(step);
    void* image = ptx.data();
    CUlinkState link = nullptr;
    CHECK(cuLinkCreate(0, nullptr, nullptr, &link));
    if (step % 2 == 1) {
      CHECK(cuLinkAddData(link, CU_JIT_INPUT_PTX, image, ptx.size(), "k", 0, nullptr, nullptr));
      CHECK(cuLinkComplete(link, &image, nullptr));
    }
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CHECK(cuModuleLoadData(&module, image));
    CHECK(cuLinkDestroy(link));
    CHECK(cuModuleGetFunction(&function, module, "k"));
    for (int i = 0; i < 3; ++i) {
      CHECK(cuLaunchKernel(function, 1, 1, 1, kWords, 1, 1, 0, nullptr, arguments, nullptr));
      twin = 3 * twin + step;
    }
    uint32_t first = 0;
    CHECK(cudaMemcpy(&first, state, sizeof first, cudaMemcpyDeviceToHost));
    CHECK(first != twin);
    CHECK(cuModuleUnload(module));
  }
  std::printf("sum %08x\n", checksum(state, kWords));
}
