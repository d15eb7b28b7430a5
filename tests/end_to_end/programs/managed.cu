// managed plain|atomics|graph|freed: the host, kernels, copies, NCCL and MPI share managed memory.
// The other modes then do what Reprise refuses while such memory is alive.
#include <string>
#include <utility>

#include "tests/end_to_end/programs/ranks.h"
#include "tests/end_to_end/programs/stir.h"

constexpr int kSteps = 14;

__global__ void count_for_all(uint32_t* counter) { atomicAdd_system(counter, 1); }

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  CHECK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

void launch_graph(uint32_t* words, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  stir(words, words, 0, stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&ready, graph));
  CHECK(cudaGraphLaunch(ready, stream));
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string mode = argv[1];
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, ranks);
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  uint32_t* words = device_words(kWords, rank);
  uint32_t* shared = nullptr;
  // Some programs take managed memory only once the device is full.
  CHECK(cudaMalloc(&shared, size_t{1} << 42) != cudaErrorMemoryAllocation);
  cudaGetLastError();
  CHECK(cudaMallocManaged(&shared, 2 * kBytes));
  const cudaMemLocation host{cudaMemLocationTypeHost, 0};
  CHECK(cudaMemAdvise(shared, 2 * kBytes, cudaMemAdviseSetPreferredLocation, host));
  CHECK(cudaStreamAttachMemAsync(stream, shared, 0, cudaMemAttachGlobal));
  // A count in bytes, by mistake, which does no harm on a GPU.
  float* word = nullptr;
  CHECK(cudaMallocManaged(&word, sizeof(float)));
  *word = 1;
  CHECK(ncclAllReduce(word, word, sizeof(float), ncclFloat, ncclSum, comm, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(*word != ranks);
  CHECK(cudaFree(word));
  CHECK(cudaMemset(shared, 1, 2 * kBytes));
  CHECK(cudaDeviceSynchronize());

  for (int step = 0; step < kSteps; ++step) {
    uint32_t* brief = nullptr;
    CHECK(cudaMallocManaged(&brief, kBytes));
    shared[step] += rank + 1;
    CHECK(cudaMemcpy(brief, words, kBytes, cudaMemcpyDeviceToDevice));
    stir(shared, brief, step, stream);
    CHECK(ncclAllReduce(shared, shared + kWords, kWords, ncclUint32, ncclSum, comm, stream));
    CHECK(cudaMemcpyAsync(words, shared + kWords, kBytes, cudaMemcpyDefault, stream));
    CHECK(cudaMemPrefetchAsync(shared, kBytes, host, 0, stream));
    CHECK(cudaFree(brief));
    CHECK(cudaDeviceSynchronize());
    MPI_Allreduce(MPI_IN_PLACE, shared, 4, MPI_UINT32_T, MPI_BXOR, MPI_COMM_WORLD);
    CHECK(type_of(shared + step) != cudaMemoryTypeManaged);
    CHECK(type_of(words) != cudaMemoryTypeDevice);
    if (rank == 0) std::printf("%08x %08x\n", shared[kWords], checksum(shared, 2 * kWords));
  }

  if (mode == "freed") CHECK(cudaFree(std::exchange(shared, nullptr)));
  if (mode == "atomics" || mode == "freed") count_for_all<<<1, 1>>>(words);
  if (mode == "graph" || mode == "freed") launch_graph(words, stream);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaFree(shared));
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
