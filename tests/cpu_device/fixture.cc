#include "tests/cpu_device/fixture.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace reprise::cpu_test {

void DeviceTest::SetUp() {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A forked child cannot use the device.
  setenv("REPRISE_CPU_DEVICES", std::to_string(kDevices).c_str(), 1);
  ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
  use_device(0);
}

void DeviceTest::TearDown() {
  for (int device = 0; device < kDevices; ++device) EXPECT_OK(cuDevicePrimaryCtxReset(device));
}

void use_device(int device) {
  CUcontext context = nullptr;
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, device));
  EXPECT_OK(cuCtxSetCurrent(context));
}

CUstream make_stream(unsigned flags) {
  CUstream stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

Gate::Gate(CUstream stream) {
  const auto wait = [](void* opened) {
    std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(opened))->wait();
  };
  EXPECT_OK(cuLaunchHostFunc(stream, wait, new std::future(opened_.get_future())));
}

CUmodule load_module() {
  CUmodule module = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, R"(
.version 8.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 launches = 100;
.visible .entry add(.param .u64 to, .param .u32 value) {
  .reg .b32 %r<5>;
  .reg .b64 %rd<2>;
  ld.param.u64 %rd1, [to];
  ld.param.u32 %r1, [value];
  ld.global.u32 %r2, [%rd1];
  add.s32 %r3, %r1, %r2;
  st.global.u32 [%rd1], %r3;
  atom.global.add.u32 %r4, [launches], 1;
  ret;
})"));
  return module;
}

CUresult launch_add(CUmodule module, CUdeviceptr to, int value, CUstream stream) {
  CUfunction add = nullptr;
  EXPECT_OK(cuModuleGetFunction(&add, module, "add"));
  void* params[] = {&to, &value};
  return cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, params, nullptr);
}

CUresult try_checkpoint() {
  EXPECT_OK(cuCheckpointProcessLock(getpid(), nullptr));
  const CUresult result = cuCheckpointProcessCheckpoint(getpid(), nullptr);
  if (result == CUDA_SUCCESS) {
    EXPECT_OK(cuCheckpointProcessRestore(getpid(), nullptr));
  }
  EXPECT_OK(cuCheckpointProcessUnlock(getpid(), nullptr));
  return result;
}

std::vector<std::string> outside_resources() {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    found.push_back(std::filesystem::read_symlink(entry));
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos) found.push_back(line);
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace reprise::cpu_test
