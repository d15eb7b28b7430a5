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

struct MpiCommunicator : std::enable_shared_from_this<MpiCommunicator> {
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
  std::optional<std::vector<Dimension>> grid;

  // The next three are under objects_mutex.
  // How many communicators have been made without a collective, of each subset with each tag.
  std::map<std::pair<std::vector<int>, int>, uint64_t> offspring;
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
void begin_mpi(int rank, int ranks, int thread_level);
[[nodiscard]] int thread_level();
void end_mpi();

// Null unless MPI is running and `handle` is live.
[[nodiscard]] MpiCommunicator* find_communicator(MPI_Comm handle);
// These throw MpiError instead.
[[nodiscard]] MpiCommunicator& communicator(MPI_Comm handle);
[[nodiscard]] MpiCommunicator& world();

[[nodiscard]] MPI_Comm world_handle();
[[nodiscard]] MPI_Comm self_handle();
[[nodiscard]] MPI_Comm null_communicator();

// Collective over `parent`. The ranks of one colour make a communicator; one without gets null.
[[nodiscard]] MPI_Comm split(MpiCommunicator& parent, std::optional<uint64_t> color, int order);
// For just the `members`, world ranks of which this is one. They need not wait for each other.
// The tag tells apart the calls that threads make at once.
[[nodiscard]] MPI_Comm make_subset(MpiCommunicator& parent, const std::vector<int>& members,
                                   int tag);
// The same for all the members, without waiting for them.
MPI_Comm make_duplicate(MpiCommunicator& parent);
// Throws MpiError for a predefined one.
void remove_communicator(MPI_Comm handle);

}  // namespace reprise::interceptor
