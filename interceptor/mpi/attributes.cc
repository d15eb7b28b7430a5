#include "interceptor/mpi/attributes.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <utility>

#include "interceptor/mpi/communicator.h"

namespace reprise::interceptor {

struct Keyval {
  int number;
  MPI_Comm_copy_attr_function* copy;
  MPI_Comm_delete_attr_function* remove;
  void* state;
  bool freed = false;
};

namespace {

// Past all of MPI's own.
constexpr int kFirstKeyval = 100;

using Keyvals = Handles<void*, Keyval, MPI_ERR_KEYVAL>;

void* handle_of(int number) { return reinterpret_cast<void*>(intptr_t{number}); }

void succeeded(int code) { require(code == MPI_SUCCESS, code); }

// A copy, since callbacks and other threads may change them.
std::vector<MpiCommunicator::Attribute> attributes_of(MPI_Comm handle) {
  const std::lock_guard lock(objects_mutex);
  return communicator(handle).attributes;
}

std::optional<MpiCommunicator::Attribute> find_attribute(MPI_Comm handle, int number) {
  for (const auto& attribute : attributes_of(handle)) {
    if (attribute.keyval->number == number) return attribute;
  }
  return std::nullopt;
}

// Replaces one that another thread has set meanwhile.
void put_attribute(MPI_Comm handle, const MpiCommunicator::Attribute& attribute) {
  const std::lock_guard lock(objects_mutex);
  auto& attributes = communicator(handle).attributes;
  std::erase_if(attributes, [&](const auto& other) { return other.keyval == attribute.keyval; });
  attributes.push_back(attribute);
}

bool delete_attribute(MPI_Comm handle, int number) {
  const auto found = find_attribute(handle, number);
  if (!found) return false;
  const auto& [keyval, value] = *found;
  if (keyval->remove != nullptr) succeeded(keyval->remove(handle, number, value, keyval->state));
  const std::lock_guard lock(objects_mutex);
  std::erase_if(communicator(handle).attributes,
                [&](const auto& attribute) { return attribute.keyval->number == number; });
  return true;
}

// Null if it is not set.
const int* predefined_attribute(int number) {
  static const std::map<int, int>& values =
      *new std::map<int, int>{{MPI_TAG_UB, INT_MAX},
                              {MPI_HOST, MPI_PROC_NULL},
                              {MPI_IO, MPI_ANY_SOURCE},
                              {MPI_WTIME_IS_GLOBAL, 0},
                              {MPI_APPNUM, 0},
                              {MPI_LASTUSEDCODE, MPI_ERR_LASTCODE},
                              {MPI_UNIVERSE_SIZE, world().size()}};
  const auto found = values.find(number);
  return found == values.end() ? nullptr : &found->second;
}

}  // namespace

void copy_attributes(MPI_Comm from, MPI_Comm to) {
  for (const auto& [keyval, value] : attributes_of(from)) {
    void* copy = nullptr;
    int wanted = 0;
    if (keyval->copy == nullptr) continue;
    succeeded(keyval->copy(from, keyval->number, keyval->state, value, &copy, &wanted));
    if (wanted != 0) put_attribute(to, {keyval, copy});
  }
}

void delete_attributes(MPI_Comm handle) {
  for (auto left = attributes_of(handle); !left.empty(); left = attributes_of(handle)) {
    delete_attribute(handle, left.back().keyval->number);
  }
}

extern "C" {

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function* copy, MPI_Comm_delete_attr_function* remove,
                           int* keyval, void* state) {
  static constinit std::atomic<int> next = kFirstKeyval;
  return guarded(__func__, nullptr, [&] {
    give(keyval, next++);
    Keyvals::add({*keyval, copy, remove, state}, handle_of(*keyval));
  });
}

// Attributes that have the key keep it.
int MPI_Comm_free_keyval(int* keyval) {
  return guarded(__func__, nullptr, [&] {
    require(!std::exchange(Keyvals::get(handle_of(given(keyval)))->freed, true), MPI_ERR_KEYVAL);
    *keyval = MPI_KEYVAL_INVALID;
  });
}

int MPI_Comm_set_attr(MPI_Comm comm, int keyval, void* value) {
  return guarded(__func__, comm, [&] {
    const auto known = Keyvals::get(handle_of(keyval));
    delete_attribute(comm, keyval);
    put_attribute(comm, {known, value});
  });
}

int MPI_Comm_get_attr(MPI_Comm handle, int keyval, void* value, int* flag) {
  return guarded(__func__, handle, [&] {
    require(find_communicator(handle) != nullptr, MPI_ERR_COMM);
    if (const int* predefined = predefined_attribute(keyval)) {
      give(static_cast<const int**>(value), predefined);
      return give(flag, 1);
    }
    const auto found = find_attribute(handle, Keyvals::get(handle_of(keyval))->number);
    give<int>(flag, found.has_value());
    if (found) give(static_cast<void**>(value), found->value);
  });
}

int MPI_Comm_delete_attr(MPI_Comm comm, int keyval) {
  return guarded(__func__, comm, [&] { require(delete_attribute(comm, keyval), MPI_ERR_KEYVAL); });
}

}  // extern "C"
}  // namespace reprise::interceptor
