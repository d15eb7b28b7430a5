// MPI's calls that make, free and describe communicators.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "interceptor/mpi/errors.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

MPI_Comm null_communicator() {
  return static_cast<MPI_Comm>(mpi::library_symbol("ompi_mpi_comm_null"));
}

// Every new communicator is a split: a duplicate has one colour and keeps the order.
void split(MPI_Comm handle, std::optional<uint64_t> color, int order, MPI_Comm* out) {
  struct Choice {
    uint64_t color;
    int32_t order;
    int32_t joins;
  };
  Communicator& parent = communicator(handle);
  require(out != nullptr, MPI_ERR_ARG);
  const Choice own{color.value_or(0), order, color.has_value()};
  std::vector<Choice> choices(parent.size());
  auto* const byte = static_cast<MPI_Datatype>(mpi::library_symbol("ompi_mpi_byte"));
  run_collective(parent, {mpi::Operation::kAllgather, MpiBuffer::of(&own, sizeof own, byte),
                          MpiBuffer::of(choices.data(), sizeof own, byte, parent.size())});
  if (!color) {
    *out = null_communicator();
    return;
  }

  std::vector<int> ranks;
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[rank].joins != 0 && choices[rank].color == own.color) ranks.push_back(rank);
  }
  std::sort(ranks.begin(), ranks.end(), [&](int a, int b) {
    return std::pair(choices[a].order, a) < std::pair(choices[b].order, b);
  });
  Communicator child{.key = derive_key(derive_key(parent.key, parent.collectives), own.color),
                     .errors_return = parent.errors_return};
  for (const int rank : ranks) {
    if (rank == parent.rank) child.rank = child.size();
    child.members.push_back(parent.members[rank]);
  }
  *out = add_communicator(std::move(child));
}

uint64_t host_color() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return std::hash<std::string_view>()(std::string_view(name.data(), length));
}

}  // namespace

extern "C" {

int MPI_Comm_rank(MPI_Comm comm, int* rank) {
  return guarded(__func__, comm, [&] { give(rank, communicator(comm).rank); });
}

int MPI_Comm_size(MPI_Comm comm, int* size) {
  return guarded(__func__, comm, [&] { give(size, communicator(comm).size()); });
}

int MPI_Comm_test_inter(MPI_Comm comm, int* flag) {
  return guarded(__func__, comm, [&] {
    require(find_communicator(comm) != nullptr, MPI_ERR_COMM);
    give(flag, 0);
  });
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* newcomm) {
  return guarded(__func__, comm, [&] { split(comm, 0, 0, newcomm); });
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  return guarded(__func__, comm, [&] {
    require(color >= 0 || color == MPI_UNDEFINED, MPI_ERR_ARG);
    split(comm, color == MPI_UNDEFINED ? std::nullopt : std::optional<uint64_t>(color), key,
          newcomm);
  });
}

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info /*info*/,
                        MPI_Comm* newcomm) {
  if (split_type != MPI_UNDEFINED && split_type != MPI_COMM_TYPE_SHARED) {
    refuse("MPI_Comm_split_type by a part of a node", "use MPI_COMM_TYPE_SHARED");
  }
  return guarded(__func__, comm, [&] {
    split(comm, split_type == MPI_UNDEFINED ? std::nullopt : std::optional(host_color()), key,
          newcomm);
  });
}

// As in Open MPI, this does not wait for the other members, so a cut need not count it.
int MPI_Comm_free(MPI_Comm* comm) {
  return guarded(__func__, comm != nullptr ? *comm : nullptr, [&] {
    require(comm != nullptr, MPI_ERR_COMM);
    const uint64_t key = communicator(*comm).key;
    remove_communicator(*comm);
    ask_agent({.operation = mpi::Operation::kFree, .communicator = key});
    *comm = null_communicator();
  });
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler) {
  return guarded(__func__, comm, [&] {
    const bool errors_return = errhandler == mpi::library_symbol("ompi_mpi_errors_return");
    require(errors_return || errhandler == mpi::library_symbol("ompi_mpi_errors_are_fatal"),
            MPI_ERR_ARG);
    communicator(comm).errors_return = errors_return;
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
