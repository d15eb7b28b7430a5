// MPI's calls that make, free and describe communicators.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "interceptor/mpi/attributes.h"
#include "interceptor/mpi/request.h"

namespace reprise::interceptor {
namespace {

// Makes `copy`, which has the members of `original`, its duplicate.
MPI_Comm inherit(MPI_Comm original, MPI_Comm copy) {
  communicator(copy).grid = communicator(original).grid;
  copy_attributes(original, copy);
  return copy;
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
  return guarded(__func__, comm,
                 [&] { give(newcomm, inherit(comm, split(communicator(comm), 0, 0))); });
}

int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info /*info*/, MPI_Comm* newcomm) {
  return guarded(__func__, comm,
                 [&] { give(newcomm, inherit(comm, split(communicator(comm), 0, 0))); });
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request) {
  return guarded(__func__, comm, [&] {
    MpiCommunicator& parent = communicator(comm);
    give(newcomm, inherit(comm, make_duplicate(parent)));
    give(request, Requests::add(Request(comm)));
  });
}

int MPI_Comm_get_parent(MPI_Comm* parent) {
  return guarded(__func__, nullptr, [&] { give(parent, null_communicator()); });
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  return guarded(__func__, comm, [&] {
    require(color >= 0 || color == MPI_UNDEFINED, MPI_ERR_ARG);
    give(newcomm,
         split(communicator(comm),
               color == MPI_UNDEFINED ? std::nullopt : std::optional<uint64_t>(color), key));
  });
}

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info /*info*/,
                        MPI_Comm* newcomm) {
  if (split_type != MPI_UNDEFINED && split_type != MPI_COMM_TYPE_SHARED) {
    refuse("MPI_Comm_split_type by a part of a node", "use MPI_COMM_TYPE_SHARED");
  }
  return guarded(__func__, comm, [&] {
    give(newcomm,
         split(communicator(comm),
               split_type == MPI_UNDEFINED ? std::nullopt : std::optional(host_color()), key));
  });
}

// As in Open MPI, this does not wait for the other members, so a cut need not count it.
int MPI_Comm_free(MPI_Comm* comm) {
  return guarded(__func__, comm != nullptr ? *comm : nullptr, [&] {
    require(comm != nullptr && *comm != world_handle() && *comm != self_handle(), MPI_ERR_COMM);
    const uint64_t key = communicator(*comm).key;
    delete_attributes(*comm);
    remove_communicator(*comm);
    ask_agent({.operation = mpi::Operation::kFree, .communicator = key});
    *comm = null_communicator();
  });
}

int MPI_Comm_set_name(MPI_Comm comm, const char* name) {
  return guarded(__func__, comm, [&] {
    const std::lock_guard lock(objects_mutex);
    communicator(comm).name = &given(name);
  });
}

int MPI_Comm_get_name(MPI_Comm comm, char* name, int* length) {
  return guarded(__func__, comm, [&] {
    const std::lock_guard lock(objects_mutex);
    give_text(communicator(comm).name, name, MPI_MAX_OBJECT_NAME, length);
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
