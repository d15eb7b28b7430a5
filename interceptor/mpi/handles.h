// MPI's objects as the application sees them. They live wholly in its memory, so they roll back
// with it. A handle is the address of one of ours, or of a predefined object in libmpi.
#pragma once

#include <mpi.h>

#include <map>
#include <memory>
#include <mutex>

#include "common/protocol/mpi_handles.h"
#include "interceptor/mpi/errors.h"

// mpi.h's own constants would make the interceptor link against libmpi.
#define REPRISE_PREDEFINED(Handle, symbol)                                                    \
  ([] {                                                                                       \
    static auto* const handle = static_cast<Handle>(::reprise::mpi::library_symbol(#symbol)); \
    return handle;                                                                            \
  }())

namespace reprise::interceptor {

// Guards what can change in an object that several threads may be using, such as attributes and
// names. Never held across a call to the agent or the application.
inline constinit std::mutex objects_mutex;

// The live objects of one kind, for any thread. An unknown handle throws MpiError with `kError`.
template <typename Handle, typename Object, int kError>
class Handles {
 public:
  static Handle add(Object object, Handle predefined = nullptr) {
    auto owned = std::make_shared<Object>(std::move(object));
    const Handle handle =
        predefined != nullptr ? predefined : reinterpret_cast<Handle>(owned.get());
    const std::lock_guard lock(table().mutex);
    table().live.emplace(handle, std::move(owned));
    return handle;
  }

  static std::shared_ptr<Object> find(Handle handle) {
    const std::lock_guard lock(table().mutex);
    const auto found = table().live.find(handle);
    return found == table().live.end() ? nullptr : found->second;
  }

  static std::shared_ptr<Object> get(Handle handle) {
    std::shared_ptr<Object> found = find(handle);
    require(found != nullptr, kError);
    return found;
  }

  // The object lives on for as long as a call in progress needs it.
  static void remove(Handle handle) {
    const std::shared_ptr<Object> object = get(handle);
    require(static_cast<void*>(object.get()) == handle, kError);
    const std::lock_guard lock(table().mutex);
    table().live.erase(handle);
  }

 private:
  struct Table {
    std::mutex mutex;
    std::map<Handle, std::shared_ptr<Object>> live;
  };

  // Never destroyed: programs call MPI from their exit handlers.
  static Table& table() {
    static Table& the_table = *new Table;
    return the_table;
  }
};

}  // namespace reprise::interceptor
