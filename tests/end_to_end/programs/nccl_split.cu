// Three ranks or more, a launch a step. A non-blocking communicator is split in two ways, one of
// which leaves rank 0 out and is made anew as the job goes. The buffers are NCCL's.
#include <mpi.h>
#include <nccl.h>

#include "tests/end_to_end/programs/stir.h"

void finish(ncclResult_t result, const ncclComm_t& comm) {
  while (result == ncclInProgress) CHECK(ncclCommGetAsyncError(comm, &result));
  CHECK(result);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  int devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(cudaGetDeviceCount(&devices));
  CHECK(cudaSetDevice(rank % devices));
  ncclUniqueId id{};
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t world = nullptr;
  ncclComm_t half = nullptr;
  ncclComm_t rest = nullptr;
  finish(ncclCommInitRankConfig(&world, ranks, id, rank, &config), world);
  config.blocking = 1;
  finish(ncclCommSplit(world, rank % 2, -rank, &half, &config), world);
  int half_rank = 0;
  CHECK(ncclCommUserRank(half, &half_rank));
  CHECK(half_rank != (ranks - 1 - rank) / 2);

  uint32_t* own = device_words(kWords * ranks, rank);
  uint32_t* all = nullptr;
  void* registration = nullptr;
  CHECK(ncclMemAlloc(reinterpret_cast<void**>(&all), kBytes * ranks));
  CHECK(ncclCommRegister(world, all, kBytes * ranks, &registration));
  ncclWindow_t window = nullptr;
  finish(ncclCommWindowRegister(world, all, kBytes * ranks, &window, NCCL_WIN_DEFAULT), world);
  for (int step = 0; step < 12; ++step) {
    if (step % 5 == 0) {
      CHECK(ncclCommDestroy(rest));
      finish(ncclCommSplit(world, rank == 0 ? NCCL_SPLIT_NOCOLOR : 0, 0, &rest, &config), world);
      CHECK((rest == nullptr) != (rank == 0));
    }
    finish(ncclAlltoAll(own, all, kWords, ncclUint32, world, nullptr), world);
    stir(own, all + step % ranks * kWords, step);
    CHECK(ncclAllReduce(own, own + kWords, kWords, ncclUint32, ncclSum, half, nullptr));
    if (rest != nullptr) CHECK(ncclAllReduce(own, own, kWords, ncclUint32, ncclSum, rest, nullptr));
    finish(ncclScatter(all, own + 2 * kWords, kWords, ncclUint32, step % ranks, world, nullptr),
           world);
    finish(ncclGather(own, all, kWords, ncclUint32, 0, world, nullptr), world);
    if (rank == 0)
      std::printf("%08x %08x\n", checksum(all, kWords * ranks), checksum(own, kWords * 3));
  }

  CHECK(ncclCommWindowDeregister(world, window));
  CHECK(ncclCommDeregister(world, registration));
  finish(ncclCommFinalize(world), world);
  for (int step = 0; step < 5; ++step) stir(own, all, step);  // A cut comes in between.
  finish(ncclInProgress, world);
  CHECK(ncclMemFree(all));
  for (ncclComm_t comm : {rest, half, world}) CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
