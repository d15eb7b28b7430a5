// features plain|cublas|graphs|pools: twelve steps, each with one ordinary launch, one use of the
// feature, and a line of output. cuBLAS is loaded at run time, so that building needs none.
#include <dlfcn.h>

#include <functional>
#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kSide = 32;
constexpr int kCount = kSide * kSide;
constexpr size_t kBytes = kCount * sizeof(float);

__global__ void nudge(float* values, int step) {
  const int i = threadIdx.x;
  values[i] = values[i] * 0.01F + static_cast<float>((i * 7 + step) % 13) * 0.1F;
}

using Step = std::function<void()>;

template <typename... Args>
void call(void* library, const char* name, Args... args) {
  CHECK(library == nullptr || dlsym(library, name) == nullptr);
  CHECK(reinterpret_cast<int (*)(Args...)>(dlsym(library, name))(args...));
}

Step square_by_cublas(float* values, float* spare, cudaStream_t stream) {
  void* cublas = dlopen("libcublas.so.13", RTLD_NOW);
  void* handle = nullptr;
  call(cublas, "cublasCreate_v2", &handle);
  call(cublas, "cublasSetStream_v2", handle, stream);
  return [=] {
    const float one = 1;
    const float zero = 0;
    call(cublas, "cublasSgemm_v2", handle, 0, 0, kSide, kSide, kSide, &one, values, kSide, values,
         kSide, &zero, spare, kSide);
    CHECK(cudaMemcpyAsync(values, spare, kBytes, cudaMemcpyDeviceToDevice, stream));
  };
}

Step nudge_by_graph(float* values, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  nudge<<<1, kCount, 0, stream>>>(values, 1);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  return [=] { CHECK(cudaGraphLaunch(instance, stream)); };
}

Step copy_through_pool(float* values, cudaStream_t stream) {
  return [=] {
    void* pooled = nullptr;
    CHECK(cudaMallocAsync(&pooled, kBytes, stream));
    CHECK(cudaMemcpyAsync(pooled, values + 1, kBytes - sizeof(float), cudaMemcpyDeviceToDevice,
                          stream));
    CHECK(
        cudaMemcpyAsync(values, pooled, kBytes - sizeof(float), cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaFreeAsync(pooled, stream));
  };
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string feature = argv[1];
  float* values = nullptr;
  cudaStream_t stream = nullptr;
  CHECK(cudaMalloc(&values, 2 * kBytes));
  CHECK(cudaMemset(values, 0, 2 * kBytes));
  CHECK(cudaStreamCreate(&stream));
  Step use = [] {};
  if (feature == "cublas") use = square_by_cublas(values, values + kCount, stream);
  if (feature == "graphs") use = nudge_by_graph(values, stream);
  if (feature == "pools") use = copy_through_pool(values, stream);
  for (int step = 0; step < 12; ++step) {
    nudge<<<1, kCount, 0, stream>>>(values, step);
    use();
    std::printf("step %d sum %08x\n", step, checksum(reinterpret_cast<uint32_t*>(values), kCount));
  }
}
