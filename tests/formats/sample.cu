// sample STEPS: a small job whose device memory is known after any number of launches.
//
// The stored samples hold that memory, and samples_test.py works it out again, so neither the sizes
// nor the arithmetic may change. It waits before step N while a file named hold.N exists.
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kTableWords =
    (1 << 18) + 1024;               // Two chunks that never change. The first compresses.
constexpr int kWeightWords = 1500;  // The same on all ranks.
constexpr int kOwnWords = 1024;
constexpr int kDerivedWords = 5000;  // A recipe makes them.
constexpr int kBlock = 256;

__global__ void advance(uint32_t* weights, uint32_t* own) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < kWeightWords) weights[i] = weights[i] * 1664525 + 1013904223;
  if (i < kOwnWords) own[i] = own[i] * 1664525 + 1013904223;
}

__global__ void derive(uint32_t* derived, const uint32_t* table, uint32_t steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < kDerivedWords) derived[i] = table[i] + steps;
}

uint32_t* make_table() {
  std::vector<uint32_t> words(kTableWords);
  for (int i = 0; i < kTableWords; ++i) words[i] = i % 251;
  uint32_t* table = device_words(kTableWords, 0);
  CHECK(cudaMemcpy(table, words.data(), kTableWords * sizeof *table, cudaMemcpyHostToDevice));
  return table;
}

void write_line(const char* path, const char* mode, int step, uint32_t sum) {
  std::FILE* file = std::fopen(path, mode);
  CHECK(file == nullptr);
  std::fprintf(file, "step %d sum %08x\n", step, sum);
  CHECK(std::fclose(file));
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const uint32_t* table = make_table();
  uint32_t* weights = device_words(kWeightWords, 100);
  uint32_t* own = device_words(kOwnWords, rank);
  uint32_t* derived = device_words(kDerivedWords, 200);

  for (int step = 0; step < std::atoi(argv[1]); ++step) {
    while (access(("hold." + std::to_string(step)).c_str(), F_OK) == 0) usleep(5000);
    nvtxRangePushA("step");
    advance<<<kWeightWords / kBlock + 1, kBlock>>>(weights, own);
    derive<<<kDerivedWords / kBlock + 1, kBlock>>>(derived, table, step + 1);
    uint32_t sum = checksum(own, kOwnWords);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    nvtxRangePop();
    if (rank != 0) continue;
    write_line("all.txt", "a", step, sum);
    write_line("last.txt", "w", step, sum);
    std::printf("step %d sum %08x\n", step, sum);
    std::fflush(stdout);
  }
  MPI_Finalize();
}
