// shapes dense|frozen|scratch MEBIBYTES STEPS: jobs that use device memory in different ways.
//
//   dense    Each step changes all of it.
//   frozen   Each step changes an eighth, as in fine-tuning.
//   scratch  Each step changes a quarter, and allocates, fills and frees the rest a part at a time.

#include <unistd.h>

#include <string>

#include "tests/end_to_end/programs/ranks.h"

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
  CHECK(argc != 4);
  const std::string shape = argv[1];
  const size_t part_bytes = (std::strtoull(argv[2], nullptr, 10) << 20) / kParts;
  const size_t pages = part_bytes / kPageBytes;
  const int kept = shape == "scratch" ? kParts / 4 : kParts;
  const int changed = shape == "frozen" ? 1 : kept;
  MPI_Init(&argc, &argv);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, ranks);

  uint64_t salt = rank;
  const auto change = [&](char* part) {
    touch<<<(pages + kBlock - 1) / kBlock, kBlock>>>(part, pages, salt += ranks);
    usleep(kPauseMicroseconds);
  };
  char* parts[kParts] = {};
  for (int part = 0; part < kept; ++part) {
    CHECK(cudaMalloc(&parts[part], part_bytes));
    change(parts[part]);
  }
  uint32_t* loss = device_words(1, 0);
  for (int step = 0; step < std::atoi(argv[3]); ++step) {
    for (int part = kept; part < kParts; ++part) {
      CHECK(cudaMallocAsync(&parts[part], part_bytes, nullptr));
      change(parts[part]);
    }
    for (int part = kept; part < kParts; ++part) CHECK(cudaFreeAsync(parts[part], nullptr));
    for (int part = 0; part < changed; ++part) change(parts[part]);
    touch<<<1, 1>>>(parts[0], 1, salt += ranks);  // Marks the step's end by its sizes.
    CHECK(ncclAllReduce(loss, loss, 1, ncclUint32, ncclMax, comm, nullptr));
    CHECK(cudaDeviceSynchronize());
  }
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
