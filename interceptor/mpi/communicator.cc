#include "interceptor/mpi/communicator.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "common/protocol/counted_call.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

// "MPI", which keeps these keys apart from NCCL's.
constexpr uint64_t kRootKey = 0x4d5049;
// No count of collectives comes this far, so a subset's key is never a split's.
constexpr uint64_t kSubsetDetail = UINT64_MAX - 1;

using Live = Handles<MPI_Comm, MpiCommunicator, MPI_ERR_COMM>;

constinit std::atomic<MpiPhase> phase = MpiPhase::kNotStarted;
constinit int granted_level = MPI_THREAD_SINGLE;

uint64_t next_offspring_key(MpiCommunicator& parent, const std::vector<int>& members, int tag) {
  const std::lock_guard lock(objects_mutex);
  return derive_key(derive_key(derive_key(parent.key, kSubsetDetail), tag),
                    parent.offspring[{members, tag}]++);
}

MPI_Comm add(uint64_t key, const std::vector<int>& members, int world_rank,
             MPI_Errhandler error_handler, MPI_Comm predefined = nullptr) {
  MpiCommunicator made;
  made.key = key;
  made.members = members;
  made.rank = made.rank_of(world_rank);
  made.error_handler = error_handler;
  return Live::add(std::move(made), predefined);
}

}  // namespace

int MpiCommunicator::rank_of(int world_rank) const {
  const auto found = std::find(members.begin(), members.end(), world_rank);
  return found == members.end() ? MPI_UNDEFINED : static_cast<int>(found - members.begin());
}

MpiPhase mpi_phase() { return phase; }

int thread_level() { return granted_level; }

void begin_mpi(int rank, int ranks, int thread_level) {
  if (world_handle() == nullptr) {
    refuse("an MPI library other than Open MPI", "build the program with Open MPI's mpicc");
  }
  std::vector<int> everyone(ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  MPI_Errhandler fatal = REPRISE_PREDEFINED(MPI_Errhandler, ompi_mpi_errors_are_fatal);
  Live::get(add(derive_key(kRootKey, 0), everyone, rank, fatal, world_handle()))->name =
      "MPI_COMM_WORLD";
  Live::get(add(derive_key(kRootKey, 1 + rank), {rank}, rank, fatal, self_handle()))->name =
      "MPI_COMM_SELF";
  granted_level = thread_level;
  phase = MpiPhase::kRunning;
}

void end_mpi() { phase = MpiPhase::kFinalized; }

MpiCommunicator* find_communicator(MPI_Comm handle) {
  return phase == MpiPhase::kRunning ? Live::find(handle).get() : nullptr;
}

MpiCommunicator& communicator(MPI_Comm handle) {
  MpiCommunicator* found = find_communicator(handle);
  require(found != nullptr, MPI_ERR_COMM);
  return *found;
}

MpiCommunicator& world() { return communicator(world_handle()); }

MPI_Comm world_handle() { return REPRISE_PREDEFINED(MPI_Comm, ompi_mpi_comm_world); }
MPI_Comm self_handle() { return REPRISE_PREDEFINED(MPI_Comm, ompi_mpi_comm_self); }
MPI_Comm null_communicator() { return REPRISE_PREDEFINED(MPI_Comm, ompi_mpi_comm_null); }

MPI_Comm split(MpiCommunicator& parent, std::optional<uint64_t> color, int order) {
  struct Choice {
    uint64_t color;
    int32_t order;
    int32_t joins;
  };
  const Choice own{color.value_or(0), order, color.has_value()};
  std::vector<Choice> choices(parent.size());
  run_collective(parent, {mpi::Operation::kAllgather, MpiBuffer::of(&own, sizeof own, byte_type()),
                          MpiBuffer::of(choices.data(), sizeof own, byte_type(), parent.size())});
  if (!color) return null_communicator();

  std::vector<int> ranks;
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[rank].joins != 0 && choices[rank].color == own.color) ranks.push_back(rank);
  }
  std::sort(ranks.begin(), ranks.end(), [&](int a, int b) {
    return std::pair(choices[a].order, a) < std::pair(choices[b].order, b);
  });
  for (int& rank : ranks) rank = parent.members[rank];
  return add(derive_key(derive_key(parent.key, parent.collectives), own.color), ranks,
             parent.members[parent.rank], parent.error_handler);
}

MPI_Comm make_subset(MpiCommunicator& parent, const std::vector<int>& members, int tag) {
  uint64_t key = next_offspring_key(parent, members, tag);
  for (const int member : members) key = derive_key(key, member);
  return add(key, members, parent.members[parent.rank], parent.error_handler);
}

// No subset is empty, so that entry counts these apart: they are not ordered with the subsets.
MPI_Comm make_duplicate(MpiCommunicator& parent) {
  const uint64_t key = next_offspring_key(parent, {}, 0);
  return add(key, parent.members, parent.members[parent.rank], parent.error_handler);
}

void remove_communicator(MPI_Comm handle) { Live::remove(handle); }

}  // namespace reprise::interceptor
