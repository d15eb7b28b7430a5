// planted MODE STEPS [ARGUMENT]: steps whose behaviour is known, for the profiler to find.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <string>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kFloats = 1 << 18;  // A chunk of the store.
constexpr int kBlock = 256;
constexpr int kPauseMicroseconds = 60'000;

// Two operations for each twelve bytes.
__global__ void stream(float* to, const float* left, const float* right, float salt) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  to[i] = left[i] * salt + right[i];
}

__global__ void spin(float* data, int rounds) {
  float value = data[threadIdx.x];
  for (int round = 0; round < rounds; ++round) value = value * 0.999F + 1;
  data[threadIdx.x] = value;
}

__global__ void scramble(float* to, int salt) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  to[i] = static_cast<float>(i % 1021 + i / kFloats * 7 + salt);
}

float* floats(int chunks, int seed) {
  return reinterpret_cast<float*>(device_words(size_t{kFloats} * chunks, seed));
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, ranks);
  const std::string mode = argv[1];
  const char* argument = argc > 3 ? argv[3] : "";
  float* frozen = floats(6, 1);
  float* state = floats(2, 2);
  float* small = reinterpret_cast<float*>(device_words(kBlock, 3));
  cudaStream_t streams[2];
  for (cudaStream_t& made : streams) CHECK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  CHECK(cudaDeviceSynchronize());
  const auto update = [&](const float* from, int step) {
    stream<<<2 * kFloats / kBlock, kBlock, 0, streams[0]>>>(state, from, frozen + kFloats,
                                                            step + 2);
  };
  const auto reduce = [&](cudaStream_t on) {
    CHECK(ncclAllReduce(small, small, kBlock, ncclFloat, ncclMax, comm, on));
  };

  for (int step = 0; step < std::atoi(argv[2]); ++step) {
    nvtxRangePushA("step");
    if (mode == "kernels") {
      nvtxRangePushA(argument);
      update(frozen, step);
      nvtxRangePop();
      const nvtxRangeId_t range = nvtxRangeStartW(L"\u00e9t\u00e9 \u20ac");
      spin<<<1, kBlock, 0, streams[0]>>>(small, 2000);
      nvtxRangeEnd(range);
      reduce(streams[0]);
    } else if (mode == "gap") {
      update(frozen, step);
      CHECK(cudaStreamSynchronize(streams[0]));
      nvtxRangePushA("load");
      usleep(kPauseMicroseconds);
      nvtxRangePop();
      spin<<<1, kBlock, 0, streams[0]>>>(small, 1);
    } else if (mode == "slow_nccl" || mode == "slow_mpi") {
      spin<<<1, kBlock, 0, streams[0]>>>(small, 1);
      if (rank == std::atoi(argument)) usleep(kPauseMicroseconds);
      mode == "slow_nccl" ? reduce(streams[0]) : (void)MPI_Barrier(MPI_COMM_WORLD);
    } else if (mode == "overlap") {
      // The first rank's kernel runs while its collective waits for the other.
      if (rank != 0) usleep(2 * kPauseMicroseconds);
      reduce(streams[1]);
      update(frozen, step);
    } else if (mode == "scratch") {
      float* scratch = nullptr;
      spin<<<1, kBlock, 0, streams[0]>>>(small, 1);
      CHECK(cudaMallocAsync(&scratch, 4 * kFloats * sizeof(float), streams[0]));
      scramble<<<4 * kFloats / kBlock, kBlock, 0, streams[0]>>>(scratch, step);
      update(scratch, step);
      CHECK(cudaFreeAsync(scratch, streams[0]));
    } else if (mode == "library") {
      static void* const module = dlopen(argument, RTLD_NOW | RTLD_LOCAL);
      CHECK(reinterpret_cast<int (*)()>(dlsym(module, "multiply"))());
      spin<<<1, kBlock, 0, streams[0]>>>(small, 1);
    }
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
  }
  std::printf("rank %d ends\n", rank);
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
