// The application's communicators. They live wholly in its memory, so they roll back with it and
// need nothing of an agent but a fresh mailbox.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

namespace reprise::interceptor {

struct Communicator {
  uint64_t key;              // The same on every member, and on no other communicator.
  std::vector<int> members;  // World ranks.
  int rank;
  bool errors_return = false;
  uint64_t collectives = 0;

  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
};

enum class MpiPhase { kNotStarted, kRunning, kFinalized };

// Safe before any constructor has run: the C++ bindings ask from theirs.
[[nodiscard]] MpiPhase mpi_phase();
// Makes MPI_COMM_WORLD and MPI_COMM_SELF.
void begin_mpi(int rank, int ranks);
void end_mpi();

// Null unless MPI is running and `handle` is live.
[[nodiscard]] Communicator* find_communicator(MPI_Comm handle);
// These throw MpiError instead.
[[nodiscard]] Communicator& communicator(MPI_Comm handle);
[[nodiscard]] Communicator& world();

[[nodiscard]] MPI_Comm add_communicator(Communicator communicator);
// Throws MpiError for a predefined one.
void remove_communicator(MPI_Comm handle);

}  // namespace reprise::interceptor
