// nccl_calls poll|device|profiled: waits for each collective by polling for NCCL's errors, or hands
// its communicator to a function outside the usual API.
#include <unistd.h>

#include <string>

#include "tests/end_to_end/programs/ranks.h"
#include "tests/end_to_end/programs/stir.h"

// Of nccl_device.h, which older installations lack.
extern "C" [[gnu::weak]] ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*);

void poll(ncclComm_t comm, cudaStream_t stream) {
  while (cudaStreamQuery(stream) == cudaErrorNotReady) {
    ncclResult_t error = ncclSuccess;
    CHECK(ncclCommGetAsyncError(comm, &error));
    if (error == ncclSuccess) continue;
    std::printf("gave up: %s\n", ncclGetErrorString(error));
    std::exit(1);
  }
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  const std::string mode = argv[1];
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, ranks);
  if (mode == "device") ncclDevCommCreate(comm, nullptr, nullptr);
  if (mode == "profiled") pncclCommCount(comm, &ranks);

  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  uint32_t* words = device_words(2 * kWords, rank);
  for (int step = 0; step < 12; ++step) {
    // So the others are already polling when a rank is killed at its launch.
    if (rank != 0) usleep(20'000);
    stir(words, words + kWords, step, stream);
    CHECK(ncclAllReduce(words, words + kWords, kWords, ncclUint32, ncclSum, comm, stream));
    poll(comm, stream);
    if (rank == 0) std::printf("%08x\n", checksum(words, 2 * kWords));
  }
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
