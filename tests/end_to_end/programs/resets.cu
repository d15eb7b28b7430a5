// Loads a module in each life of a context, so that the driver gives old handles out again. Odd
// launches are in place, and their functions are not asked for by name.
#include <cuda.h>

#include <string>

#include "tests/end_to_end/programs/program.h"

int main() {
  CHECK(cuInit(0));
  for (int round = 0; round < 300; ++round) {
    const bool in_place = round % 2 == 1;
    const std::string text =
        std::string(
            ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k(.param .u64 p)") +
        "{.reg .u64 a; .reg .u32 v; ld.param.u64 a, [p];" +
        (in_place ? "ld.global.u32 v, [a];" : "mov.u32 v, 41;       ") +
        "add.u32 v, v, 1; st.global.u32 [a], v; ret;}";
    CUcontext context = nullptr;
    CUdeviceptr word = 0;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemAlloc(&word, 4));
    CHECK(cuModuleLoadData(&module, text.c_str()));
    CHECK(in_place ? cuModuleEnumerateFunctions(&function, 1, module)
                   : cuModuleGetFunction(&function, module, "k"));
    void* argument = &word;
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, &argument, nullptr));
    CHECK(cuDevicePrimaryCtxReset(0));
  }
}
