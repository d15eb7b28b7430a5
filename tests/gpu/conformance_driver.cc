// The driver's behaviour that Reprise relies on.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "common/base/types.h"
#include "common/device/kernels.h"
#include "tests/gpu/conformance.h"

namespace reprise::conformance {
namespace {

constexpr size_t kGranule = 2 * kMiB;
constexpr CUmemAllocationProp kShareable{
    .type = CU_MEM_ALLOCATION_TYPE_PINNED,
    .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
    .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
constexpr CUmemAccessDesc kAccess{{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

CUfunction load(const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  REQUIRE(cuModuleLoadData(&module, kernels_ptx()));
  REQUIRE(cuModuleGetFunction(&function, module, name));
  return function;
}

CUresult launch(CUfunction function, CUdeviceptr words, unsigned blocks = 1, unsigned threads = 1) {
  void* argument = &words;
  return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, nullptr, &argument, nullptr);
}

uint32_t word_at(CUdeviceptr address) {
  uint32_t word = 0;
  REQUIRE(cuMemcpyDtoH(&word, address, sizeof word));
  return word;
}

void contexts() {
  int count = 0;
  CUdevice device = 0;
  CUdeviceptr address = 0;
  expect("a call before cuInit", cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  REQUIRE(cuInit(0));
  expect("a device that is not there", cuDeviceGet(&device, 9999), CUDA_ERROR_INVALID_DEVICE);
  expect("allocating without a context", cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  expect("waiting without a context", cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
  const auto active = [] {
    unsigned flags = 0;
    int is_active = 0;
    REQUIRE(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    return is_active;
  };
  expect("active at first", active(), 0);
  enter_context();
  enter_context();
  REQUIRE(cuDevicePrimaryCtxRelease(0));
  expect("active after one of two releases", active(), 1);
  REQUIRE(cuDevicePrimaryCtxRelease(0));
  expect("active after both", active(), 0);
  observe("allocating in it then", cuMemAlloc(&address, 4));
  expect("a third release", cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT);
}

void memory() {
  enter_context();
  CUdeviceptr address = 0;
  Bytes host(4 * kMiB);
  expect("allocating nothing", cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
  expect("allocating too much", cuMemAlloc(&address, kGiB << 14), CUDA_ERROR_OUT_OF_MEMORY);
  REQUIRE(cuMemAlloc(&address, 100));
  observe("an address modulo 256", static_cast<long long>(address % 256));
  observe("copying far past the end", cuMemcpyHtoD(address, host.data(), host.size()));
  observe("freeing the middle", cuMemFree(address + 4));
  REQUIRE(cuMemFree(address));
  observe("freeing twice", cuMemFree(address));
}

void virtual_memory() {
  enter_context();
  size_t granule = 0;
  CUdeviceptr address = 0;
  CUmemGenericAllocationHandle handle = 0;
  uint32_t word = 7;
  REQUIRE(cuMemGetAllocationGranularity(&granule, &kShareable, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  observe("the granule", static_cast<long long>(granule));
  expect("creating part of a granule", cuMemCreate(&handle, 4096, &kShareable, 0),
         CUDA_ERROR_INVALID_VALUE);
  REQUIRE(cuMemCreate(&handle, 2 * kGranule, &kShareable, 0));
  REQUIRE(cuMemAddressReserve(&address, 2 * kGranule, 0, 0, 0));
  observe("mapping at an offset", cuMemMap(address, kGranule, kGranule, handle, 0));
  REQUIRE(cuMemMap(address, 2 * kGranule, 0, handle, 0));
  observe("mapping twice", cuMemMap(address, 2 * kGranule, 0, handle, 0));
  observe("copying before access is set", cuMemcpyHtoD(address, &word, sizeof word));
  REQUIRE(cuMemSetAccess(address, 2 * kGranule, &kAccess, 1));
  REQUIRE(cuMemRelease(handle));
  REQUIRE(cuMemcpyHtoD(address, &word, sizeof word));
  expect("a word, with the handle released", word_at(address), word);
  observe("unmapping a part", cuMemUnmap(address, kGranule));
  observe("freeing mapped addresses", cuMemAddressFree(address, 2 * kGranule));
}

void launches() {
  enter_context();
  CUfunction stir = load(kStirKernel);
  CUdeviceptr words = 0;
  CUmodule module = nullptr;
  CUfunction missing = nullptr;
  size_t offset = 0;
  size_t size_bytes = 0;
  REQUIRE(cuMemAlloc(&words, 4));
  REQUIRE(cuMemsetD32(words, 1, 1));
  expect("an empty grid", launch(stir, words, 0), CUDA_ERROR_INVALID_VALUE);
  expect("too large a block", launch(stir, words, 1, 2048), CUDA_ERROR_INVALID_VALUE);
  REQUIRE(launch(stir, words));
  expect("the result after those", word_at(words), kStirFactor + 1);
  expect("a parameter past the last", cuFuncGetParamInfo(stir, 1, &offset, &size_bytes),
         CUDA_ERROR_INVALID_VALUE);
  REQUIRE(cuModuleLoadData(&module, kernels_ptx()));
  expect("a kernel that is not there", cuModuleGetFunction(&missing, module, "x"),
         CUDA_ERROR_NOT_FOUND);
  observe("bad PTX", cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.address_size 64\n?"));
}

void lazy_loading() {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUdeviceptr words = 0;
  size_t offset = 0;
  size_t size_bytes = 0;
  int target = 0;
  REQUIRE(cuInit(0));
  REQUIRE(cuLibraryLoadData(&library, kernels_ptx(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  expect("finding a kernel without a context", cuLibraryGetKernel(&kernel, library, kStirKernel),
         CUDA_SUCCESS);
  enter_context();
  REQUIRE(cuKernelGetParamInfo(kernel, 0, &offset, &size_bytes));
  expect("its parameter's size", static_cast<long long>(size_bytes), sizeof words);
  expect("a parameter past the last", cuKernelGetParamInfo(kernel, 1, &offset, &size_bytes),
         CUDA_ERROR_INVALID_VALUE);
  REQUIRE(cuKernelGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel, 0));
  observe("its PTX target", target);
  REQUIRE(cuMemAlloc(&words, 4));
  expect("launching it as a function", launch(reinterpret_cast<CUfunction>(kernel), words),
         CUDA_SUCCESS);
}

void sticky_errors() {
  enter_context();
  CUdeviceptr address = 0;
  CUcontext context = nullptr;
  CUevent event = nullptr;
  REQUIRE(cuEventCreate(&event, 0));
  expect("launching a wild store", launch(load(kWildStoreKernel), 4), CUDA_SUCCESS);
  expect("the wait", cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  expect("a second wait", cuStreamSynchronize(nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  expect("allocating", cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  observe("asking of a stream", cuStreamQuery(nullptr));
  observe("asking of an event", cuEventQuery(event));
  observe("asking for the context", cuCtxGetCurrent(&context));
}

void streams() {
  enter_context();
  static std::atomic<bool> go = false;
  CUstream held = nullptr;
  CUstream apart = nullptr;
  CUevent event = nullptr;
  CUdeviceptr words = 0;
  REQUIRE(cuMemAlloc(&words, 8));
  REQUIRE(cuStreamCreate(&held, CU_STREAM_DEFAULT));
  REQUIRE(cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
  REQUIRE(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  expect("an event that was never recorded", cuEventQuery(event), CUDA_SUCCESS);
  REQUIRE(cuMemsetD32(words, 0, 2));
  REQUIRE(cuCtxSynchronize());
  REQUIRE(cuLaunchHostFunc(
      held,
      [](void*) {
        while (!go) std::this_thread::yield();
      },
      nullptr));
  REQUIRE(cuEventRecord(event, held));
  expect("a busy stream", cuStreamQuery(held), CUDA_ERROR_NOT_READY);
  expect("an event behind its work", cuEventQuery(event), CUDA_ERROR_NOT_READY);
  expect("waiting for a non-blocking stream", cuStreamSynchronize(apart), CUDA_SUCCESS);
  expect("waiting for the per-thread stream", cuStreamSynchronize(CU_STREAM_PER_THREAD),
         CUDA_SUCCESS);
  REQUIRE(cuMemsetD32Async(words, 1, 1, CU_STREAM_LEGACY));
  expect("the legacy stream, behind the busy one", cuStreamQuery(CU_STREAM_LEGACY),
         CUDA_ERROR_NOT_READY);
  go = true;
  expect("its result", word_at(words), 1);
}

void lookup() {
  REQUIRE(cuInit(0));
  const auto gives = [](const char* name, int version, cuuint64_t flags, const char* symbol) {
    void* found = nullptr;
    REQUIRE(cuGetProcAddress(name, &found, version, flags, nullptr));
    return found == dlsym(RTLD_DEFAULT, symbol);
  };
  constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  observe("cuMemAlloc is _v2", gives("cuMemAlloc", 12000, 0, "cuMemAlloc_v2"));
  observe("cuLaunchKernel per thread is _ptsz",
          gives("cuLaunchKernel", 12000, kPerThread, "cuLaunchKernel_ptsz"));
  observe("cuCtxSynchronize of 12.0 is the first",
          gives("cuCtxSynchronize", 12000, 0, "cuCtxSynchronize"));
  observe("and of 13.0 is _v2", gives("cuCtxSynchronize", 13000, 0, "cuCtxSynchronize_v2"));
  void* found = nullptr;
  CUdriverProcAddressQueryResult status{};
  expect("an unknown name", cuGetProcAddress("cuNothing", &found, 12000, 0, &status), CUDA_SUCCESS);
  expect("its status", status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

void forking() {
  enter_context();
  CUdeviceptr address = 0;
  if (fork() == 0) _exit(cuMemAlloc(&address, 4));
  int status = 0;
  wait(&status);
  observe("allocating in a child", WEXITSTATUS(status));
}

CUresult lock_and_checkpoint() {
  CUcheckpointLockArgs lock{.timeoutMs = 5000};
  CUcheckpointCheckpointArgs checkpoint{};
  REQUIRE(cuCheckpointProcessLock(getpid(), &lock));
  return cuCheckpointProcessCheckpoint(getpid(), &checkpoint);
}

void checkpoint() {
  enter_context();
  CUdeviceptr words = 0;
  CUcheckpointCheckpointArgs checkpoint{};
  CUcheckpointRestoreArgs restore{};
  CUcheckpointUnlockArgs unlock{};
  REQUIRE(cuMemAlloc(&words, 4));
  REQUIRE(cuMemsetD32(words, 9, 1));
  expect("without a lock", cuCheckpointProcessCheckpoint(getpid(), &checkpoint),
         CUDA_ERROR_ILLEGAL_STATE);
  REQUIRE(lock_and_checkpoint());
  expect("unlocking without a restore", cuCheckpointProcessUnlock(getpid(), &unlock),
         CUDA_ERROR_ILLEGAL_STATE);
  REQUIRE(cuCheckpointProcessRestore(getpid(), &restore));
  REQUIRE(cuCheckpointProcessUnlock(getpid(), &unlock));
  expect("a word afterwards", word_at(words), 9);
}

void checkpoint_with_managed_memory() {
  enter_context();
  CUdeviceptr address = 0;
  REQUIRE(cuMemAllocManaged(&address, 4, CU_MEM_ATTACH_GLOBAL));
  observe("the checkpoint", lock_and_checkpoint());
}

void checkpoint_with_exported_memory() {
  enter_context();
  CUmemGenericAllocationHandle handle = 0;
  int fd = -1;
  REQUIRE(cuMemCreate(&handle, kGranule, &kShareable, 0));
  REQUIRE(cuMemExportToShareableHandle(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  observe("the checkpoint", lock_and_checkpoint());
}

}  // namespace

std::vector<Scenario> scenarios() {
  return {{"contexts", contexts},
          {"memory", memory},
          {"virtual memory", virtual_memory},
          {"launches", launches},
          {"lazy loading", lazy_loading},
          {"sticky errors", sticky_errors},
          {"streams", streams},
          {"lookup", lookup},
          {"forking", forking},
          {"checkpoint", checkpoint},
          {"managed memory", checkpoint_with_managed_memory},
          {"exported memory", checkpoint_with_exported_memory}};
}

}  // namespace reprise::conformance
