// stepper STEPS [files | BUG]: one launch and one line of output in each step, counting from 0.
//
// It waits before step N while a file named hold.N exists, so a test can catch it at a known point.
// If that file is not empty it reads meanwhile, which Reprise takes for work.
// With `files` it keeps three files up to date. The last rank commits BUG in step 5.
#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "tests/end_to_end/programs/program.h"

constexpr int kWords = 256;
constexpr int kTableWords = 2 << 20;  // 8 MiB that never change.
constexpr int kBugStep = 5;

__global__ void advance(uint32_t* state, const uint32_t* table, uint32_t salt) {
  const int i = threadIdx.x;
  state[i] = state[i] * 1664525 + table[i * (kTableWords / kWords)] + salt;
}

void commit_bug(const std::string& bug, const uint32_t* table) {
  if (bug == "exit") std::exit(7);
  if (bug == "abort") MPI_Abort(MPI_COMM_WORLD, 9);
  if (bug == "crash") std::raise(SIGSEGV);
  if (bug == "bad-rank") MPI_Send(&kWords, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  if (bug == "wild-store") {
    advance<<<1, kWords>>>(reinterpret_cast<uint32_t*>(64), table, 0);
    if (cudaDeviceSynchronize() == cudaErrorIllegalAddress) std::exit(3);
  }
  // These two ignore the error code, as many programs do.
  if (bug == "ipc") {
    cudaIpcMemHandle_t handle;
    cudaIpcGetMemHandle(&handle, device_words(kWords, 0));
  }
  if (bug == "window") {
    MPI_Win window;
    MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &window);
  }
}

void wait_while_held(int step) {
  const std::string name = "hold." + std::to_string(step);
  for (struct stat file{}; stat(name.c_str(), &file) == 0; usleep(5000)) {
    if (file.st_size == 0) continue;
    static const int zeros = open("/dev/zero", O_RDONLY);
    char byte = 0;
    CHECK(read(zeros, &byte, 1) != 1);
  }
}

void update_files(int step, uint32_t sum) {
  static std::FILE* const kept = std::fopen("kept-open.log", "w");
  std::FILE* reopened = std::fopen("reopened.log", "a");
  const int counter = open("counter", O_RDWR | O_CREAT, 0600);
  CHECK(kept == nullptr || reopened == nullptr || counter < 0);
  for (std::FILE* log : {kept, reopened}) std::fprintf(log, "%d %08x\n", step, sum);
  uint32_t total = 0;
  CHECK(pread(counter, &total, sizeof total, 0) < 0);
  total += sum;
  CHECK(pwrite(counter, &total, sizeof total, 0) != sizeof total);
  CHECK(std::fflush(kept) | std::fclose(reopened) | close(counter));
}

int main(int argc, char** argv) {
  CHECK(argc < 2);
  const int steps = std::atoi(argv[1]);
  const std::string mode = argc > 2 ? argv[2] : "";
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const uint32_t* table = device_words(kTableWords, 100 + rank);
  uint32_t* state = device_words(kWords, rank);

  uint32_t sum = 0;
  for (int step = 0; step < steps; ++step) {
    wait_while_held(step);
    if (step == kBugStep && rank == ranks - 1) commit_bug(mode, table);
    advance<<<1, kWords>>>(state, table, sum);
    sum = checksum(state, kWords);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank != 0) continue;
    if (mode == "files") update_files(step, sum);
    std::printf("step %d sum %08x\n", step, sum);
    std::fflush(stdout);
  }
  if (rank == 0) std::printf("table %08x\n", checksum(table, kTableWords));
  MPI_Finalize();
}
