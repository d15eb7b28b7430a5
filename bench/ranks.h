// How the benchmarks of several ranks begin. They exit on any error.
#pragma once

#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s failed\n", what);
  std::exit(1);
}

struct Ranks {
  int own = 0;
  int count = 0;
  ncclComm_t comm = nullptr;
};

// Starts MPI, takes a device, and joins all ranks in one communicator.
inline Ranks join_ranks() {
  Ranks ranks;
  int devices = 0;
  ncclUniqueId id{};
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.own);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.count);
  require(cudaGetDeviceCount(&devices) == cudaSuccess, "cudaGetDeviceCount");
  require(cudaSetDevice(ranks.own % devices) == cudaSuccess, "cudaSetDevice");
  if (ranks.own == 0) require(ncclGetUniqueId(&id) == ncclSuccess, "ncclGetUniqueId");
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  require(ncclCommInitRank(&ranks.comm, ranks.count, id, ranks.own) == ncclSuccess,
          "ncclCommInitRank");
  return ranks;
}
