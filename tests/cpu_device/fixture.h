// A test with three CPU devices and device 0's context current, and what such tests share.
//
// A sticky error cannot be cleared, so a test that causes one does it in a death test.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <future>
#include <string>
#include <vector>

#define EXPECT_OK(call) EXPECT_EQ(call, 0)

namespace reprise::cpu_test {

constexpr int kDevices = 3;

class DeviceTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

void use_device(int device);
CUstream make_stream(unsigned flags = CU_STREAM_DEFAULT);

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(CUstream stream);
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

// Kernel `add(int* to, int value)`, which also counts its launches in the variable `launches`.
CUmodule load_module();
CUresult launch_add(CUmodule module, CUdeviceptr to, int value, CUstream stream = nullptr);

// Goes through a process checkpoint and back, and gives the result of its Checkpoint step.
CUresult try_checkpoint();

// Where the process's descriptors lead, and its shared mappings.
std::vector<std::string> outside_resources();

template <typename T>
CUdeviceptr upload(const std::vector<T>& values) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, values.size() * sizeof(T)));
  EXPECT_OK(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
  return address;
}

template <typename T>
std::vector<T> download(CUdeviceptr address, size_t count, CUstream stream = nullptr) {
  std::vector<T> values(count);
  EXPECT_OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  return values;
}

inline int read_int(CUdeviceptr address, CUstream stream = nullptr) {
  return download<int>(address, 1, stream)[0];
}

}  // namespace reprise::cpu_test
