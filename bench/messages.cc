// What MPI calls cost, as JSON: on one rank the time of a call, and on two the bandwidth of large
// messages. Each figure is a median of batches.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace {

template <typename Body>
double median_seconds(int batches, int repeats, Body body) {
  std::vector<double> times;
  for (int batch = 0; batch < batches; ++batch) {
    const double start = MPI_Wtime();
    for (int i = 0; i < repeats; ++i) body();
    times.push_back((MPI_Wtime() - start) / repeats);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void time_calls() {
  double in = 1;
  double out = 0;
  const double reduce = median_seconds(
      200, 100, [&] { MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); });
  const double exchange = median_seconds(200, 100, [&] {
    MPI_Send(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    MPI_Recv(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  std::printf("{\"all-reduce, ns\": %f, \"send or receive, ns\": %f}\n", reduce * 1e9,
              exchange * 1e9 / 2);
}

void time_ping_pong(int rank) {
  constexpr int kBytes = 16 << 20;
  std::vector<char> data(kBytes, 1);
  const double round = median_seconds(21, 1, [&] {
    if (rank == 0) MPI_Send(data.data(), kBytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(data.data(), kBytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(data.data(), kBytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  });
  if (rank == 0) std::printf("{\"16 MiB ping-pong, MB/s\": %f}\n", 2 * kBytes / round / 1e6);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks == 1) {
    time_calls();
  } else if (rank < 2) {
    time_ping_pong(rank);
  }
  MPI_Finalize();
}
