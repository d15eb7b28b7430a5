// MPI's Info objects. They hold hints, which the calls that take one are free to ignore.
#include <algorithm>
#include <string>
#include <vector>

#include "interceptor/mpi/communicator.h"

namespace reprise::interceptor {
namespace {

using Info = std::vector<std::pair<std::string, std::string>>;
using Infos = Handles<MPI_Info, Info, MPI_ERR_INFO>;

Info& info_of(MPI_Info handle) {
  // Which keys the environment has is up to the implementation.
  if (handle == REPRISE_PREDEFINED(MPI_Info, ompi_mpi_info_env) && !Infos::find(handle)) {
    Infos::add({{"maxprocs", std::to_string(world().size())}}, handle);
  }
  return *Infos::get(handle);
}

Info::iterator find_key(Info& info, const char* key) {
  require(key != nullptr && *key != '\0' && std::string_view(key).size() < MPI_MAX_INFO_KEY,
          MPI_ERR_INFO_KEY);
  return std::find_if(info.begin(), info.end(),
                      [&](const auto& entry) { return entry.first == key; });
}

// Null if the key is not there, which `flag` says too.
const std::string* look_up(MPI_Info handle, const char* key, int* flag) {
  Info& info = info_of(handle);
  const auto found = find_key(info, key);
  give<int>(flag, found != info.end());
  return found != info.end() ? &found->second : nullptr;
}

template <typename Body>
int under_lock(const char* function, MPI_Comm comm, Body body) {
  return guarded(function, comm, [&] {
    const std::lock_guard lock(objects_mutex);
    body();
  });
}

}  // namespace

extern "C" {

int MPI_Info_create(MPI_Info* info) {
  return under_lock(__func__, nullptr, [&] { give(info, Infos::add({})); });
}

int MPI_Info_dup(MPI_Info info, MPI_Info* copy) {
  return under_lock(__func__, nullptr, [&] { give(copy, Infos::add(info_of(info))); });
}

int MPI_Info_free(MPI_Info* info) {
  return under_lock(__func__, nullptr, [&] {
    Infos::remove(given(info));
    *info = REPRISE_PREDEFINED(MPI_Info, ompi_mpi_info_null);
  });
}

int MPI_Info_set(MPI_Info handle, const char* key, const char* value) {
  return under_lock(__func__, nullptr, [&] {
    Info& info = info_of(handle);
    const auto found = find_key(info, key);
    require(value != nullptr && *value != '\0' && std::string_view(value).size() < MPI_MAX_INFO_VAL,
            MPI_ERR_INFO_VALUE);
    (found != info.end() ? *found : info.emplace_back(key, "")).second = value;
  });
}

int MPI_Info_delete(MPI_Info handle, const char* key) {
  return under_lock(__func__, nullptr, [&] {
    Info& info = info_of(handle);
    const auto found = find_key(info, key);
    require(found != info.end(), MPI_ERR_INFO_NOKEY);
    info.erase(found);
  });
}

int MPI_Info_get(MPI_Info info, const char* key, int length, char* value, int* flag) {
  return under_lock(__func__, nullptr, [&] {
    require(length >= 0, MPI_ERR_ARG);
    if (const std::string* found = look_up(info, key, flag))
      give_text(*found, value, length + size_t{1}, &length);
  });
}

int MPI_Info_get_valuelen(MPI_Info info, const char* key, int* length, int* flag) {
  return under_lock(__func__, nullptr, [&] {
    if (const std::string* found = look_up(info, key, flag)) give<int>(length, found->size());
  });
}

int MPI_Info_get_nkeys(MPI_Info info, int* count) {
  return under_lock(__func__, nullptr, [&] { give<int>(count, info_of(info).size()); });
}

int MPI_Info_get_nthkey(MPI_Info handle, int n, char* key) {
  return under_lock(__func__, nullptr, [&] {
    const Info& info = info_of(handle);
    require(n >= 0 && static_cast<size_t>(n) < info.size(), MPI_ERR_INFO_KEY);
    int length = 0;
    give_text(info[n].first, key, MPI_MAX_INFO_KEY, &length);
  });
}

int MPI_Comm_set_info(MPI_Comm comm, MPI_Info info) {
  return under_lock(__func__, comm, [&] {
    require(find_communicator(comm) != nullptr, MPI_ERR_COMM);
    info_of(info);
  });
}

// It gives the hints that are in use, which is none.
int MPI_Comm_get_info(MPI_Comm comm, MPI_Info* info) {
  return under_lock(__func__, comm, [&] {
    require(find_communicator(comm) != nullptr, MPI_ERR_COMM);
    give(info, Infos::add({}));
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
