// How the benchmarks of several ranks begin. They exit on any error.
#pragma once

#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s failed\n", what);
  std::exit(1);
}

// With bytes that do not compress, as weights do not. They repeat after a mebibyte.
inline void fill_with_noise(void* device, size_t size_bytes) {
  std::vector<uint64_t> noise(1 << 17);
  std::ranges::generate(noise, std::mt19937_64());
  for (size_t done = 0; done < size_bytes; done += 1 << 20) {
    require(cudaMemcpy(static_cast<char*>(device) + done, noise.data(),
                       std::min<size_t>(1 << 20, size_bytes - done),
                       cudaMemcpyHostToDevice) == cudaSuccess,
            "cudaMemcpy");
  }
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
