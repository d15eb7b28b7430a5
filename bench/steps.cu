// steps MEBIBYTES STOP_FILE: a job whose every step changes every page of its device memory, which
// is the worst case for saving while it runs. Rank 0 prints the time at the end of each step, on
// CLOCK_MONOTONIC, until STOP_FILE exists.

#include <cuda_runtime.h>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

constexpr size_t kWordsPerPage = 512;
constexpr int kBlock = 256;
// Stands for the time in which a GPU computes and the host's cores are free.
constexpr useconds_t kPauseMicroseconds = 20'000;

// No two pages come out alike, so no chunk can be left out as a duplicate.
__global__ void touch(uint64_t* words, size_t pages, uint64_t salt) {
  const size_t page = blockIdx.x * size_t{kBlock} + threadIdx.x;
  if (page < pages) words[page * kWordsPerPage] = page * 0x9e3779b97f4a7c15 + salt;
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "steps: %s failed\n", what);
  std::exit(1);
}

int main(int argc, char** argv) {
  require(argc == 3, "reading the arguments");
  const size_t size_bytes = std::strtoull(argv[1], nullptr, 10) << 20;
  const size_t pages = size_bytes / (kWordsPerPage * sizeof(uint64_t));
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  int devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(cudaGetDeviceCount(&devices) == cudaSuccess, "cudaGetDeviceCount");
  require(cudaSetDevice(rank % devices) == cudaSuccess, "cudaSetDevice");

  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  if (rank == 0) require(ncclGetUniqueId(&id) == ncclSuccess, "ncclGetUniqueId");
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  require(ncclCommInitRank(&comm, ranks, id, rank) == ncclSuccess, "ncclCommInitRank");

  uint64_t* words = nullptr;
  require(cudaMalloc(&words, size_bytes) == cudaSuccess, "cudaMalloc");
  require(cudaMemset(words, 0x5a, size_bytes) == cudaSuccess, "cudaMemset");
  for (int step = 0, stop = 0; !stop; ++step) {
    touch<<<(pages + kBlock - 1) / kBlock, kBlock>>>(words, pages, uint64_t(step) * ranks + rank);
    require(ncclAllReduce(words, words, 1, ncclUint64, ncclSum, comm, nullptr) == ncclSuccess,
            "ncclAllReduce");
    require(cudaDeviceSynchronize() == cudaSuccess, "the step");
    usleep(kPauseMicroseconds);
    if (rank == 0) {
      timespec now{};
      clock_gettime(CLOCK_MONOTONIC, &now);
      std::printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
      std::fflush(stdout);
      stop = access(argv[2], F_OK) == 0;
    }
    MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  ncclCommDestroy(comm);
  MPI_Finalize();
}
