// Parcels of bytes between agents, on a communicator that carries nothing else. Those of one sender
// arrive in order. Every parcel is counted, so that all those in flight can be collected.
//
// Agents call MPI by its PMPI_ names, so that an interceptor in their process is never in the way.
#pragma once

#include <mpi.h>

#include <atomic>
#include <list>
#include <optional>

#include "common/protocol/mpi_storage.h"

namespace reprise::mpi {

class Post {
 public:
  // Parcels travel in these units, which lets an int count the largest. They arrive padded.
  static constexpr size_t kUnitBytes = 64;

  struct Parcel {
    int sender;
    Storage bytes;
  };

  // Collective over all agents.
  Post();

  // Does not wait. The parcel adds `weight` to load() until its receiver has taken it. It is
  // the part of `bytes` from `offset`.
  void send(int rank, Storage bytes, uint64_t weight, size_t offset = 0);
  // Takes the next parcel from `rank`, or from anyone for MPI_ANY_SOURCE, if one has come.
  std::optional<Parcel> receive(int rank);

  // Moves sends on, and forgets the oldest that are done; or, if `thorough`, all that are.
  void progress(bool thorough);
  [[nodiscard]] bool sending() const { return !sends_.empty(); }
  [[nodiscard]] uint64_t load() const { return load_; }

  // To each rank. Any thread may ask.
  [[nodiscard]] std::vector<uint64_t> sent() const { return {sent_.begin(), sent_.end()}; }
  [[nodiscard]] uint64_t received() const { return received_; }
  // Counts from zero again. Only when no parcel of any agent is in flight.
  void restart();

 private:
  struct Send {
    MPI_Request request;
    Storage bytes;
    uint64_t weight;
  };

  MPI_Comm communicator_ = MPI_COMM_NULL;
  MPI_Datatype unit_ = MPI_DATATYPE_NULL;
  std::list<Send> sends_;
  uint64_t load_ = 0;
  std::vector<std::atomic<uint64_t>> sent_;
  uint64_t received_ = 0;
};

// A new communicator of all agents, on which any error ends the MPI job.
[[nodiscard]] MPI_Comm duplicate_world();
[[nodiscard]] int world_rank();
[[nodiscard]] int world_size();
[[nodiscard]] bool completed(MPI_Request& request);

}  // namespace reprise::mpi
