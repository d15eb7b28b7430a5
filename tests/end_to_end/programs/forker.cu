// forker STEPS: ranks that fork a worker once they have device memory and a communicator. It lives
// to the end, and answers a question each step. Two launches a step.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/end_to_end/programs/ranks.h"

constexpr int kWords = 128;

__global__ void mix(uint32_t* state, uint32_t salt) {
  state[threadIdx.x] = state[threadIdx.x] * 22695477 + salt;
}

// Sockets, devices and shared memory.
int count_others_than(int line) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const std::string path = std::filesystem::read_symlink(entry);
    if (std::stoi(entry.path().filename()) == line) continue;
    for (const char* start : {"socket:", "/memfd:", "/dev/nvidia"}) count += path.find(start) == 0;
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string one; std::getline(maps, one);) count += one.find("/nccl-") != one.npos;
  return count;
}

// Over a socket of the application's own, which the child must keep.
[[noreturn]] void serve(int line) {
  std::fprintf(stderr, "the worker has %d more\n", count_others_than(line));
  for (uint32_t word = 0, sum = 0; read(line, &word, sizeof word) > 0;) {
    sum = sum * 31 + word;
    if (write(line, &sum, sizeof sum) < 0) _exit(1);
  }
  _exit(0);
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  MPI_Init(&argc, &argv);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int rank = choose_device();
  ncclComm_t comm = join_all(rank, ranks);
  uint32_t* state = device_words(kWords, rank);

  int line[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, line));
  // What NCCL's transport through shared memory would hold, on a device that has none.
  char name[] = "/dev/shm/nccl-XXXXXX";
  const int memory = mkstemp(name);
  void* mapped = mmap(nullptr, kWords, PROT_READ, MAP_SHARED, memory, 0);
  CHECK(mapped == MAP_FAILED);
  close(memory);
  const pid_t worker = fork();
  close(line[worker == 0 ? 0 : 1]);
  if (worker == 0) serve(line[1]);
  CHECK(munmap(mapped, kWords));
  CHECK(unlink(name));

  uint32_t salt = 0;
  for (int step = 0; step < std::atoi(argv[1]); ++step) {
    mix<<<1, kWords>>>(state, salt);
    CHECK(ncclAllReduce(state, state, kWords, ncclUint32, ncclSum, comm, nullptr));
    mix<<<1, kWords>>>(state, rank);
    const uint32_t sum = checksum(state, kWords);
    CHECK(write(line[0], &sum, sizeof sum) != sizeof sum);
    CHECK(read(line[0], &salt, sizeof salt) != sizeof salt);
    if (rank == 0) std::printf("step %d %08x\n", step, salt);
  }
  close(line[0]);
  int status = 1;
  CHECK(waitpid(worker, &status, 0) != worker || status != 0);
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
}
