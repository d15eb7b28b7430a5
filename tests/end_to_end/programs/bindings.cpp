// A program that uses MPI's C++ bindings, and no CUDA.
#include <mpi.h>

#include <cstdio>

int main(int argc, char** argv) {
  MPI::Init(argc, argv);
  const int rank = MPI::COMM_WORLD.Get_rank();
  int sum = 0;
  MPI::COMM_WORLD.Allreduce(&rank, &sum, 1, MPI::INT, MPI::SUM);
  if (rank == 0) std::printf("the ranks add up to %d\n", sum);
  MPI::Finalize();
}
