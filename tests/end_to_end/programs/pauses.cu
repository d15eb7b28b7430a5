// pauses HOW SECONDS: eight steps with a collective each. Before that of step 4, the last rank is
// held up: for so long by `kernel`, `compute`, `sleep`, `worker` or `storage`, and for ever by
// `block`, `doze` or `deadlock`. Those three happen only while a file named `fault` exists.
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <unistd.h>

#include <string>
#include <thread>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 32;

__global__ void mix(uint32_t* state, uint32_t salt, uint64_t rounds) {
  uint32_t word = state[threadIdx.x];
  for (uint64_t round = 0; round < rounds; ++round) word = word * 1664525 + salt + (word >> 7);
  state[threadIdx.x] = word;
}

// Doubles a kernel's length until one alone has taken that long.
void run_long_kernel(double seconds) {
  uint32_t* spare = device_words(kWords, 0);
  double took = 0;
  for (uint64_t rounds = 1 << 16; took < seconds; rounds *= 2) {
    const double began = MPI_Wtime();
    mix<<<1, kWords>>>(spare, 1, rounds);
    CHECK(cudaDeviceSynchronize());
    took = MPI_Wtime() - began;
  }
}

void hold_up(const std::string& how, double seconds) {
  const time_t end = time(nullptr) + static_cast<time_t>(seconds) + 1;
  if (how == "kernel") run_long_kernel(seconds);
  const auto wait = [&] {
    const timespec length{static_cast<time_t>(seconds), 0};
    CHECK(ppoll(nullptr, 0, &length, nullptr));
  };
  if (how == "sleep") wait();
  if (how == "worker") std::thread(wait).join();
  while (how == "compute" && time(nullptr) < end) continue;
  for (const int file = open("/dev/zero", O_RDONLY); how == "storage" && time(nullptr) < end;) {
    char byte = 0;
    CHECK(read(file, &byte, 1) != 1);
    usleep(100'000);
  }
  if (access("fault", F_OK) != 0) return;
  std::fprintf(stderr, "held up\n");
  while (how == "block") pause();
  while (how == "doze") sleep(1);
  if (how == "deadlock") MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  CHECK(argc != 3);
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  uint32_t* state = device_words(kWords, rank);
  uint32_t sum = 0;
  for (int step = 0; step < 8; ++step) {
    mix<<<1, kWords>>>(state, sum, 1);
    sum = checksum(state, kWords);
    if (step == 4 && rank == ranks - 1) hold_up(argv[1], std::atof(argv[2]));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::printf("step %d sum %08x\n", step, sum);
  }
  MPI_Finalize();
}
