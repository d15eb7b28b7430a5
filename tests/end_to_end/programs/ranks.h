// How the test programs of several ranks begin.
#pragma once

#include <mpi.h>
#include <nccl.h>

#include "tests/end_to_end/programs/program.h"

// Gives this rank's number.
inline int choose_device() {
  int rank = 0;
  int devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  CHECK(cudaGetDeviceCount(&devices));
  CHECK(cudaSetDevice(rank % devices));
  return rank;
}

inline ncclComm_t join_all(int rank, int ranks) {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(ncclCommInitRank(&comm, ranks, id, rank));
  return comm;
}
