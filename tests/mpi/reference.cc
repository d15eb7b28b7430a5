// Writes each rank's transcript under plain MPI to PREFIX.RANKS.RANK.
#include <mpi.h>

#include "common/base/files.h"
#include "tests/mpi/transcript.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::string transcript = reprise::mpi_transcript();
  MPI_Finalize();
  const std::string path = argv[1] + ("." + std::to_string(ranks) + "." + std::to_string(rank));
  return reprise::publish_file(path, reprise::bytes_of(transcript)) ? 0 : 1;
}
