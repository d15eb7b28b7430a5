// shapes dense|frozen|scratch MEBIBYTES STEPS: jobs that use device memory in different ways.
//
//   dense    Each step changes all of it.
//   frozen   Each step changes an eighth, as in fine-tuning.
//   scratch  Each step changes a quarter, and allocates, fills and frees the rest a part at a time.

#include <unistd.h>

#include <string>

#include "bench/ranks.h"

constexpr size_t kPageBytes = 4096;
constexpr int kParts = 8;
constexpr int kBlock = 256;
// Stands for the time in which a GPU computes and the host's cores are free.
constexpr useconds_t kPauseMicroseconds = 10'000;

// No two pages come out alike.
__global__ void touch(char* part, size_t pages, uint64_t salt) {
  const size_t page = blockIdx.x * size_t{kBlock} + threadIdx.x;
  if (page < pages) *reinterpret_cast<uint64_t*>(part + page * kPageBytes) = page + (salt << 32);
}

int main(int argc, char** argv) {
  require(argc == 4, "reading the arguments");
  const std::string shape = argv[1];
  const size_t part_bytes = (std::strtoull(argv[2], nullptr, 10) << 20) / kParts;
  const size_t pages = part_bytes / kPageBytes;
  const int kept = shape == "scratch" ? kParts / 4 : kParts;
  const int changed = shape == "frozen" ? 1 : kept;
  const Ranks ranks = join_ranks();

  uint64_t salt = ranks.own;
  const auto change = [&](char* part) {
    touch<<<(pages + kBlock - 1) / kBlock, kBlock>>>(part, pages, salt += ranks.count);
    usleep(kPauseMicroseconds);
  };
  char* parts[kParts] = {};
  for (int part = 0; part < kept; ++part) {
    require(cudaMalloc(&parts[part], part_bytes) == cudaSuccess, "cudaMalloc");
    fill_with_noise(parts[part], part_bytes);
    change(parts[part]);
  }
  uint32_t* loss = nullptr;
  require(cudaMalloc(&loss, sizeof *loss) == cudaSuccess, "cudaMalloc");
  for (int step = 0; step < std::atoi(argv[3]); ++step) {
    for (int part = kept; part < kParts; ++part) {
      require(cudaMallocAsync(&parts[part], part_bytes, nullptr) == cudaSuccess, "cudaMallocAsync");
      change(parts[part]);
    }
    for (int part = kept; part < kParts; ++part)
      require(cudaFreeAsync(parts[part], nullptr) == cudaSuccess, "cudaFreeAsync");
    for (int part = 0; part < changed; ++part) change(parts[part]);
    touch<<<1, 1>>>(parts[0], 1, salt += ranks.count);  // Marks the step's end by its sizes.
    require(ncclAllReduce(loss, loss, 1, ncclUint32, ncclMax, ranks.comm, nullptr) == ncclSuccess,
            "ncclAllReduce");
    require(cudaDeviceSynchronize() == cudaSuccess, "cudaDeviceSynchronize");
  }
  require(ncclCommDestroy(ranks.comm) == ncclSuccess, "ncclCommDestroy");
  MPI_Finalize();
}
