// Two ranks. In each of 12 steps the first queues a receive, and a launch behind it, before it
// sends what the second needs in order to answer. So waiting for that launch would never end.
#include <mpi.h>
#include <nccl.h>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kWords = 32;

__global__ void absorb(uint32_t* state, const uint32_t* news) {
  state[threadIdx.x] = state[threadIdx.x] * 69069 + news[threadIdx.x];
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int rank = choose_device();
  ncclComm_t towards[2];  // Each rank.
  cudaStream_t streams[2];
  for (int i = 0; i < 2; ++i) {
    towards[i] = join_all(rank, 2);
    CHECK(cudaStreamCreate(&streams[i]));
  }
  uint32_t* state = device_words(kWords, rank);
  uint32_t* news = device_words(kWords, 2);
  const uint32_t* sent = rank == 0 ? device_words(kWords, 3) : state;

  for (int step = 0; step < 12; ++step) {
    const int peer = 1 - rank;
    CHECK(ncclRecv(news, kWords, ncclUint32, peer, towards[rank], streams[0]));
    absorb<<<1, kWords, 0, streams[0]>>>(state, news);
    CHECK(ncclSend(sent, kWords, ncclUint32, peer, towards[peer], streams[peer]));
    CHECK(cudaDeviceSynchronize());
    if (rank == 0) std::printf("step %d sum %08x\n", step, checksum(state, kWords));
  }
  for (ncclComm_t comm : towards) CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
