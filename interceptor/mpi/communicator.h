// The application's communicators. They live wholly in its memory, so they roll back with it and
// need nothing of an agent but a fresh mailbox.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interceptor/mpi/handles.h"

namespace reprise::interceptor {

struct Keyval;

struct Communicator : std::enable_shared_from_this<Communicator> {
  struct Dimension {
    int size;
    bool periodic;
  };
  struct Attribute {
    std::shared_ptr<Keyval> keyval;
    void* value;
  };

  uint64_t key = 0;          // The same on every member, and on no other communicator.
  std::vector<int> members;  // World ranks.
  int rank = 0;
  MPI_Errhandler error_handler = nullptr;
  uint64_t collectives = 0;
  uint64_t nonblocking_collectives = 0;
  // How many communicators have been made of each of its subsets without a collective.
  std::map<std::vector<int>, uint64_t> offspring;
  std::optional<std::vector<Dimension>> grid;
  std::vector<Attribute> attributes;  // In the order in which they were set.
  std::string name;

  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  // The rank here of a world rank, or MPI_UNDEFINED.
  [[nodiscard]] int rank_of(int world_rank) const;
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

[[nodiscard]] MPI_Comm world_handle();
[[nodiscard]] MPI_Comm self_handle();
[[nodiscard]] MPI_Comm null_communicator();

// Collective over `parent`. The ranks of one colour make a communicator; one without gets null.
[[nodiscard]] MPI_Comm split(Communicator& parent, std::optional<uint64_t> color, int order);
// For just the `members`, world ranks of which this is one. They need not wait for each other.
[[nodiscard]] MPI_Comm make_subset(Communicator& parent, const std::vector<int>& members);
// The same for all the members, without waiting for them.
MPI_Comm make_duplicate(Communicator& parent);
// Throws MpiError for a predefined one.
void remove_communicator(MPI_Comm handle);

}  // namespace reprise::interceptor
