// Two ranks. The first leaves a collective pending, and goes on to other work before it sends the
// message without which the second will not join. None of that work waits for the device.
#include <cuda.h>
#include <mpi.h>
#include <nccl.h>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kBlock = 256;
constexpr int kWords = 2 << 20;

__global__ void increment(uint32_t* words) { ++words[blockIdx.x * kBlock + threadIdx.x]; }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, 2);
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams)
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  uint32_t* large = device_words(kWords, 1);
  uint32_t* shared = device_words(1, rank);
  CHECK(cudaDeviceSynchronize());
  increment<<<1, kBlock, 0, streams[1]>>>(large);
  CHECK(ncclAllReduce(shared, shared, 1, ncclUint32, ncclSum, comm, streams[0]));
  CHECK(cudaDeviceSynchronize());

  if (rank == 1) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK(ncclAllReduce(shared, shared, 1, ncclUint32, ncclSum, comm, streams[0]));
  increment<<<kWords / kBlock, kBlock, 0, streams[1]>>>(large);
  CUcontext context = nullptr;
  int device = 0;
  CHECK(cudaGetDevice(&device));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuDevicePrimaryCtxRelease(device));
  if (rank == 0) MPI_Send(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);

  CHECK(cudaDeviceSynchronize());
  if (rank == 0) std::printf("sums %08x %08x\n", checksum(large, kWords), checksum(shared, 1));
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
