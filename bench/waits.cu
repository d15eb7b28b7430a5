// Makes all ranks but the first wait for it, in one way after another. The first sleeps meanwhile,
// and prints a line as each wait begins and ends, so that a script can read the processes' clocks.
#include <chrono>
#include <thread>

#include "bench/ranks.h"

namespace {

using namespace std::chrono_literals;

void check(int code) {
  if (code == 0) return;
  std::fprintf(stderr, "a call failed with code %d\n", code);
  std::exit(1);
}

template <typename Call>
void keep_waiting(int rank, const char* name, Call call) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    std::printf("begin %s\n", name);
    std::fflush(stdout);
    std::this_thread::sleep_for(1s);
    std::printf("end %s\n", name);
    std::fflush(stdout);
    std::this_thread::sleep_for(200ms);  // For the line to be read while the others still wait.
  }
  call();
}

}  // namespace

int main() {
  const auto [rank, ranks, comm] = join_ranks();
  float* value = nullptr;
  check(cudaMalloc(&value, sizeof *value));
  check(cudaMemset(value, 0, sizeof *value));

  keep_waiting(rank, "MPI_Recv", [&] {
    if (rank != 0) MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int peer = 1; rank == 0 && peer < ranks; ++peer) {
      MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    }
  });
  keep_waiting(rank, "MPI_Barrier", [] { MPI_Barrier(MPI_COMM_WORLD); });
  keep_waiting(rank, "ncclAllReduce", [&] {
    check(ncclAllReduce(value, value, 1, ncclFloat, ncclSum, comm, nullptr));
    check(cudaDeviceSynchronize());
  });
  check(ncclCommDestroy(comm));
  MPI_Finalize();
}
