// The driver is as strict as NVIDIA's about contexts, streams, errors and lookups.

#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <thread>

#include "tests/cpu_device/fixture.h"

namespace reprise::cpu_test {
namespace {

using Driver = DeviceTest;

void* look_up(const char* name, int version, cuuint64_t flags = 0) {
  void* function = nullptr;
  EXPECT_OK(cuGetProcAddress(name, &function, version, flags, nullptr));
  return function;
}

TEST_F(Driver, FindsFunctionsByVersionAndStreamFlavour) {
  const auto exported = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
  constexpr auto kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  EXPECT_EQ(look_up("cuMemAlloc", 13000), exported("cuMemAlloc_v2"));
  EXPECT_EQ(look_up("cuMemAlloc", 13000, kPerThread), exported("cuMemAlloc_v2"));
  EXPECT_EQ(look_up("cuMemcpyHtoD", 13000, kPerThread), exported("cuMemcpyHtoD_v2_ptds"));
  EXPECT_EQ(look_up("cuCtxSynchronize", 12000), exported("cuCtxSynchronize"));
  EXPECT_EQ(look_up("cuCtxSynchronize", 13000), exported("cuCtxSynchronize_v2"));
  EXPECT_EQ(look_up("cuGetProcAddress", 11030), exported("cuGetProcAddress"));
  EXPECT_EQ(look_up("cuGetProcAddress", 12000), exported("cuGetProcAddress_v2"));
  EXPECT_NE(look_up("cuGraphLaunch", 13000), nullptr);
  EXPECT_EQ(look_up("cuLibraryLoadData", 11000), nullptr);
  EXPECT_EQ(look_up("cuMemAlloc_v2", 13000), nullptr);
}

TEST_F(Driver, AMissingFunctionEndsTheProcessByName) {
  CUgraph graph = nullptr;
  EXPECT_EXIT(cuGraphDebugDotPrint(graph, "", 0), testing::ExitedWithCode(125),
              "does not implement cuGraphDebugDotPrint; run on a GPU");
}

TEST_F(Driver, NeedsACurrentContextInEachThread) {
  std::thread([] {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST_F(Driver, DevicePointersFaultOnTheHost) {
  const CUdeviceptr address = upload<int>({1});
  EXPECT_EXIT(*reinterpret_cast<volatile int*>(address) = 2, testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(Driver, AFaultSurfacesLateAndStays) {
  const auto fault = [] {
    CUdeviceptr address = upload<int>({0});
    EXPECT_OK(launch_add(load_module(), address + sizeof(int), 1));
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_OK(cuDevicePrimaryCtxReset(0));
    CUcontext context = nullptr;
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
    _exit(HasFailure());
  };
  EXPECT_EXIT(fault(), testing::ExitedWithCode(0), "stopped a kernel");
}

TEST_F(Driver, StreamsRunBehindTheHost) {
  CUmodule module = load_module();
  const CUdeviceptr address = upload<int>({1});
  CUstream stream = make_stream();
  Gate gate(stream);
  EXPECT_OK(launch_add(module, address, 2, stream));
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(read_int(address, make_stream()), 1);
  gate.open();
  EXPECT_EQ(read_int(address, stream), 3);
}

TEST_F(Driver, TheLegacyStreamOrdersOnlyBlockingStreams) {
  const CUdeviceptr address = upload<int>({1});
  CUstream blocking = make_stream();
  Gate gate(CU_STREAM_LEGACY);
  EXPECT_OK(cuMemsetD32Async(address, 2, 1, blocking));
  EXPECT_EQ(read_int(address, make_stream(CU_STREAM_NON_BLOCKING)), 1);
  EXPECT_EQ(cuStreamQuery(blocking), CUDA_ERROR_NOT_READY);
  gate.open();
  EXPECT_EQ(read_int(address, CU_STREAM_LEGACY), 2);
}

TEST_F(Driver, PerThreadVariantsUseTheThreadsOwnStream) {
  const auto query = reinterpret_cast<PFN_cuStreamQuery_v7000_ptsz>(
      look_up("cuStreamQuery", 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
  Gate gate(CU_STREAM_PER_THREAD);
  EXPECT_EQ(query(nullptr), CUDA_ERROR_NOT_READY);
  std::thread([&] {
    use_device(0);
    EXPECT_OK(query(nullptr));
  }).join();
  gate.open();
}

TEST_F(Driver, EventsOrderStreams) {
  CUmodule module = load_module();
  const CUdeviceptr address = upload<int>({0});
  CUstream first = make_stream();
  CUstream second = make_stream();
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, 0));
  Gate gate(first);
  EXPECT_OK(cuMemsetD32Async(address, 10, 1, first));
  EXPECT_OK(cuEventRecord(event, first));
  EXPECT_OK(cuStreamWaitEvent(second, event, 0));
  EXPECT_OK(launch_add(module, address, 1, second));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  gate.open();
  EXPECT_EQ(read_int(address, second), 11);
  EXPECT_OK(cuEventQuery(event));
}

TEST_F(Driver, KeepsOrderWhenTheQueueFills) {
  constexpr int kLaunches = 3000;
  CUmodule module = load_module();
  const CUdeviceptr address = upload<int>({0});
  for (int i = 0; i < kLaunches; ++i) EXPECT_OK(launch_add(module, address, 1));
  EXPECT_EQ(read_int(address), kLaunches);
}

TEST_F(Driver, DescribesAndLaunchesAFunctionWithPackedArguments) {
  CUfunction add = nullptr;
  EXPECT_OK(cuModuleGetFunction(&add, load_module(), "add"));
  size_t offset = 0;
  size_t size = 0;
  int arch = 0;
  EXPECT_OK(cuFuncGetParamInfo(add, 1, &offset, &size));
  EXPECT_EQ(std::pair(offset, size), std::pair(8UL, 4UL));
  EXPECT_EQ(cuFuncGetParamInfo(add, 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncGetAttribute(&arch, CU_FUNC_ATTRIBUTE_PTX_VERSION, add));
  EXPECT_EQ(arch, 75);

  std::pair<CUdeviceptr, int> arguments{upload<int>({1}), 5};
  size = sizeof arguments;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  EXPECT_EQ(cuLaunchKernel(add, 1, 1, 1, 1025, 1, 1, 0, nullptr, nullptr, extra),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT_EQ(read_int(arguments.first), 6);
}

TEST_F(Driver, RefusesBadImagesAndStaleHandles) {
  CUmodule module = nullptr;
  EXPECT_NE(cuModuleLoadData(&module, "not PTX"), CUDA_SUCCESS);
  CUstream stream = make_stream();
  EXPECT_OK(cuStreamDestroy(stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  const CUdeviceptr address = upload<int>({1});
  EXPECT_EQ(cuMemsetD8(address, 0, 5), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemFree(address));
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace reprise::cpu_test
