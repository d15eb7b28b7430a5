// framework segments|expandable kept|emptied|holed: twelve steps of five launches, by the calls
// that PyTorch makes for a data-parallel job. The allocator's cache is never emptied; or after each
// step; or in the middle of the sixth and later ones, which leaves a gap among the pages.
#include <dlfcn.h>

#include <cstring>
#include <future>
#include <string>

#include "tests/end_to_end/programs/block_cache.h"
#include "tests/end_to_end/programs/process_group.h"
#include "tests/end_to_end/programs/scale_ptx.h"

constexpr int kThreads = 256;
constexpr size_t kBatch = kThreads;
constexpr size_t kWeights = 1 << 18;
constexpr size_t kActivations = 5 * kWeights;  // Over three pages.

__global__ void forward(uint32_t* activations, const uint32_t* weights, const uint32_t* batch) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t mixed = (weights[i % kWeights] + i) * (batch[threadIdx.x] | 1);
  activations[i] = mixed ^ (mixed >> 11);
}

__global__ void backward(uint32_t* gradients, const uint32_t* activations) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  uint32_t sum = 0;
  for (size_t at = 0; at < kActivations; at += kWeights) sum = sum * 31 + activations[at + i];
  gradients[i] = sum;
}

__global__ void stir(uint32_t* to, const uint32_t* from) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t mixed = to[i] * 31 + from[i];
  to[i] = mixed ^ (mixed >> 13);
}

// Loaded and launched as Triton does it.
class GeneratedKernel {
 public:
  GeneratedKernel() {
    std::string image = kScalePtx;
    CUmodule module = nullptr;
    CHECK(find<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, image.c_str()));
    std::fill(image.begin(), image.end(), 'x');  // Python frees it.
    CHECK(find<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&function_, module, "scale"));
  }

  void launch(uint32_t* words, cudaStream_t stream) {
    CUdeviceptr address = 0;
    CUdeviceptr scratch = 0;
    CHECK(find<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute")(
        &address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, reinterpret_cast<CUdeviceptr>(words)));
    void* parameters[] = {&address, &scratch};
    CUlaunchAttribute none[1];
    const CUlaunchConfig config{1, 1, 1, kThreads, 1, 1, 0, stream, none, 0};
    CHECK(find<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx")(&config, function_, parameters,
                                                               nullptr));
  }

 private:
  template <typename Function>
  static Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
  }

  CUfunction function_ = nullptr;
};

// Its block has been freed, and yet carries a value from each launch to the next.
cudaGraphExec_t capture(BlockCache& pool, uint32_t* words, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  size_t nodes = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaStreamGetCaptureInfo(stream, &status, &id, &graph));
  CHECK(status != cudaStreamCaptureStatusActive);
  uint32_t* carried = pool.take(kThreads);
  stir<<<1, kThreads, 0, stream>>>(carried, words);
  usleep(2000);  // For the watchdog to poll.
  stir<<<1, kThreads, 0, stream>>>(words, carried);
  pool.give_back(carried);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes != 2);
  CHECK(cudaGraphInstantiateWithFlags(
      &instance, graph,
      cudaGraphInstantiateFlagAutoFreeOnLaunch | cudaGraphInstantiateFlagUseNodePriority));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaMemsetAsync(carried, 1, kThreads * sizeof *carried, stream));
  return instance;
}

// On a thread of its own, by either way of pinning. The memory is kept for ever, as in a cache.
std::future<uint32_t*> load_batch(int step, int rank) {
  int device = 0;
  CHECK(cudaGetDevice(&device));
  return std::async(std::launch::async, [=] {
    constexpr size_t kPageBytes = 4096;
    uint32_t* batch = nullptr;
    CHECK(cudaSetDevice(device));
    if (step % 2 == 0) {
      CHECK(cudaHostAlloc(&batch, kPageBytes, cudaHostAllocDefault));
    } else {
      batch = static_cast<uint32_t*>(std::aligned_alloc(kPageBytes, kPageBytes));
      CHECK(cudaHostRegister(batch, kPageBytes, cudaHostRegisterDefault));
    }
    for (size_t i = 0; i < kBatch; ++i) batch[i] = (i + step * kBatch) * 2654435761U + rank;
    return batch;
  });
}

int main(int argc, char** argv) {
  CHECK(argc != 3);
  const bool expandable = std::strcmp(argv[1], "expandable") == 0;
  const std::string emptying = argv[2];
  ProcessGroup group;
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
  BlockCache cache(expandable);
  BlockCache private_pool(expandable);
  GeneratedKernel scale;
  uint32_t* weights = cache.take(kWeights);
  uint32_t* batch = cache.take(kBatch);
  CHECK(cudaMemsetAsync(weights, 7, kWeights * sizeof *weights, stream));
  cudaGraphExec_t graph = nullptr;

  std::future<uint32_t*> next = load_batch(0, group.rank);
  for (int step = 0; step < 12; ++step) {
    CHECK(cudaMemcpyAsync(batch, next.get(), kBatch * sizeof *batch, cudaMemcpyDefault, stream));
    if (step == 1) graph = capture(private_pool, batch, stream);
    next = load_batch(step + 1, group.rank);
    scale.launch(batch, stream);
    if (graph != nullptr) {
      CHECK(cudaGraphLaunch(graph, stream));
    } else {
      scale.launch(batch, stream);
    }
    uint32_t* activations = cache.take(kActivations);
    forward<<<kActivations / kThreads, kThreads, 0, stream>>>(activations, weights, batch);
    uint32_t* gradients = cache.take(kWeights);
    backward<<<kWeights / kThreads, kThreads, 0, stream>>>(gradients, activations);
    cache.give_back(activations);
    if (emptying == "holed" && step >= 5) cache.empty(stream);
    group.sum(gradients, kWeights, 3 + step, step % 2 == 0 ? nullptr : batch, stream);
    stir<<<kWeights / kThreads, kThreads, 0, stream>>>(weights, gradients);
    CHECK(cudaGetLastError());
    cache.give_back(gradients);
    if (emptying == "emptied") cache.empty(stream);
    CHECK(cudaStreamSynchronize(stream));
    const uint32_t loss = checksum(weights, kWeights);
    if (group.rank == 0) std::printf("step %d: %08x\n", step, loss);
  }
}
