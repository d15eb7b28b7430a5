// What the first rung would cost without footprints, as a library to preload into an unprotected
// job. Before each launch it copies every allocation that an argument points into, and like Reprise
// it waits for the stream before a collective. It restores nothing, and is for one thread.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "common/base/result.h"

namespace {

template <typename Function>
Function* find(const char* library, const char* symbol) {
  void* found = dlsym(dlopen(library, RTLD_LAZY), symbol);
  REPRISE_CHECK(found != nullptr);
  return reinterpret_cast<Function*>(found);
}

#define REAL(library, name)                                             \
  ([] {                                                                 \
    static auto* const function = find<decltype(name)>(library, #name); \
    return function;                                                    \
  }())
#define RUNTIME(name) REAL("libcudart.so.13", name)

cudaError_t allocate(void** memory, size_t size_bytes) {
  return find<decltype(allocate)>("libcudart.so.13", "cudaMalloc")(memory, size_bytes);
}

std::map<char*, size_t> allocations;
// One launch's copies replace the last one's, which is the cheapest that they could be.
char* space = nullptr;
size_t space_bytes = 0;

const std::vector<size_t>& pointer_arguments(cudaKernel_t kernel) {
  static std::map<cudaKernel_t, std::vector<size_t>> known;
  const auto [entry, is_new] = known.try_emplace(kernel);
  if (!is_new) return entry->second;
  // A runtime may have given the program something else to stand for the driver's handle.
  const auto resolve =
      find<cudaError_t(cudaKernel_t*, const void*)>("libcudart.so.13", "cudaGetKernel");
  cudaKernel_t resolved = nullptr;
  if (resolve(&resolved, kernel) == cudaSuccess) {
    kernel = resolved;
  } else {
    (void)RUNTIME(cudaGetLastError)();
  }
  const auto describe = REAL("libcuda.so.1", cuKernelGetParamInfo);
  size_t offset = 0;
  size_t size_bytes = 0;
  for (size_t index = 0; describe(kernel, index, &offset, &size_bytes) == CUDA_SUCCESS; ++index) {
    if (size_bytes == sizeof(void*)) entry->second.push_back(index);
  }
  return entry->second;
}

void reserve(size_t size_bytes) {
  if (size_bytes <= space_bytes) return;
  REPRISE_CHECK(RUNTIME(cudaFree)(space) == cudaSuccess);
  REPRISE_CHECK(allocate(reinterpret_cast<void**>(&space), size_bytes) == cudaSuccess);
  space_bytes = size_bytes;
}

void copy_buffers(cudaKernel_t kernel, void** arguments, cudaStream_t stream) {
  static std::vector<std::pair<char*, size_t>> given;
  given.clear();
  size_t total_bytes = 0;
  for (const size_t index : pointer_arguments(kernel)) {
    char* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), arguments[index], sizeof pointer);
    const auto after = allocations.upper_bound(pointer);
    if (after == allocations.begin()) continue;
    const std::pair<char*, size_t> buffer = *std::prev(after);
    if (pointer >= buffer.first + buffer.second || std::ranges::count(given, buffer) != 0) continue;
    given.push_back(buffer);
    total_bytes += buffer.second;
  }
  reserve(total_bytes);
  char* to = space;
  for (const auto& [start, size_bytes] : given) {
    REPRISE_CHECK(RUNTIME(cudaMemcpyAsync)(to, start, size_bytes, cudaMemcpyDeviceToDevice,
                                           stream) == cudaSuccess);
    to += size_bytes;
  }
}

}  // namespace

#define EXPORT extern "C" [[gnu::visibility("default")]]

EXPORT cudaError_t cudaMalloc(void** devPtr, size_t size) {
  const cudaError_t result = allocate(devPtr, size);
  if (result == cudaSuccess) allocations[static_cast<char*>(*devPtr)] = size;
  return result;
}

EXPORT cudaError_t cudaFree(void* devPtr) {
  allocations.erase(static_cast<char*>(devPtr));
  return RUNTIME(cudaFree)(devPtr);
}

// What nvcc calls for <<<>>>.
EXPORT cudaError_t launch(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                          size_t shared_bytes, cudaStream_t stream) asm("__cudaLaunchKernel");
cudaError_t launch(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                   size_t shared_bytes, cudaStream_t stream) {
  static auto* const real = find<decltype(launch)>("libcudart.so.13", "__cudaLaunchKernel");
  copy_buffers(kernel, arguments, stream);
  return real(kernel, grid, block, arguments, shared_bytes, stream);
}

EXPORT ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                                  ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                  cudaStream_t stream) {
  REPRISE_CHECK(space != nullptr);  // Or the launches went past us.
  REPRISE_CHECK(RUNTIME(cudaStreamSynchronize)(stream) == cudaSuccess);
  return REAL("libnccl.so.2", ncclAllReduce)(sendbuff, recvbuff, count, datatype, op, comm, stream);
}
