// steps MEBIBYTES STOP_FILE: a job whose every step changes every page of its device memory, which
// is the worst case for saving while it runs. Rank 0 prints the time at the end of each step, on
// the wall clock, until STOP_FILE exists. A job's monotonic clock would leave out its pauses.

#include <unistd.h>

#include <cstdint>
#include <ctime>

#include "bench/ranks.h"

constexpr size_t kWordsPerPage = 512;
constexpr int kBlock = 256;
// Stands for the time in which a GPU computes and the host's cores are free.
constexpr useconds_t kPauseMicroseconds = 20'000;

// No two pages come out alike, so no chunk can be left out as a duplicate.
__global__ void touch(uint64_t* words, size_t pages, uint64_t salt) {
  const size_t page = blockIdx.x * size_t{kBlock} + threadIdx.x;
  if (page < pages) words[page * kWordsPerPage] = page * 0x9e3779b97f4a7c15 + salt;
}

int main(int argc, char** argv) {
  require(argc == 3, "reading the arguments");
  const size_t size_bytes = std::strtoull(argv[1], nullptr, 10) << 20;
  const size_t pages = size_bytes / (kWordsPerPage * sizeof(uint64_t));
  const auto [rank, ranks, comm] = join_ranks();

  uint64_t* words = nullptr;
  require(cudaMalloc(&words, size_bytes) == cudaSuccess, "cudaMalloc");
  fill_with_noise(words, size_bytes);
  for (int step = 0, stop = 0; !stop; ++step) {
    touch<<<(pages + kBlock - 1) / kBlock, kBlock>>>(words, pages, uint64_t(step) * ranks + rank);
    require(ncclAllReduce(words, words, 1, ncclUint64, ncclSum, comm, nullptr) == ncclSuccess,
            "ncclAllReduce");
    require(cudaDeviceSynchronize() == cudaSuccess, "the step");
    usleep(kPauseMicroseconds);
    if (rank == 0) {
      timespec now{};
      clock_gettime(CLOCK_REALTIME, &now);
      std::printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
      std::fflush(stdout);
      stop = access(argv[2], F_OK) == 0;
    }
    MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  ncclCommDestroy(comm);
  MPI_Finalize();
}
