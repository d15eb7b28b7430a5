// The driver's state, under one mutex, and the gate that every API call passes.
//
// Nothing exists until the first call, and nothing is destroyed at exit, when streams may still
// run.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <unordered_map>

#include "cpu_device/driver/address_space.h"
#include "cpu_device/driver/stream.h"
#include "cpu_device/shared/entry.h"

// Declares `call` for the rest of an API function, or returns why the call cannot be made.
#define ENTER(needs)                                       \
  ::reprise::cpu::Call call(::reprise::cpu::Needs::needs); \
  RETURN_IF_FAILED(call.status())

#define ENTER_FOR_DEVICE(device) \
  ENTER(kInit);                  \
  if (!driver().has_device(device)) return CUDA_ERROR_INVALID_DEVICE

#define ENTER_FOR_STREAM(handle)  \
  ENTER(kNoFault);                \
  std::shared_ptr<Stream> stream; \
  RETURN_IF_FAILED(call.find_stream(handle, stream))

namespace reprise::cpu {

struct Function;
struct Library;
struct Module;

// Never freed, so that a thread's stale current context is an error and not a crash.
struct Context {
  int device = 0;
  unsigned flags = 0;
  uint64_t id = 0;
  bool active = false;
  bool is_primary = false;
  int retained = 0;
  decltype(Range::readers) peers;  // The devices that may reach what cuMemAlloc gave here.
  std::shared_ptr<Stream> legacy_stream;
  std::map<uint64_t, std::shared_ptr<Stream>> thread_streams;
  std::vector<std::shared_ptr<Stream>> streams;  // All that may still have work.
  std::map<CUlimit, size_t> limits;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
};

struct Event {
  struct Record {
    Marker marker;
    std::shared_ptr<Clock::time_point> time;
  };
  Context* context = nullptr;
  unsigned flags = 0;
  std::optional<Record> record;
};

// What a handle of cuMemCreate stands for.
struct Allocation {
  std::shared_ptr<Backing> backing;
  int references = 1;
};

// The live objects of one type. A handle is its object's address, checked before it is followed.
template <typename Handle, typename T>
class Registry {
 public:
  static Handle handle_of(const T* object) {
    return reinterpret_cast<Handle>(const_cast<T*>(object));
  }
  Handle add(std::shared_ptr<T> object) {
    const Handle handle = handle_of(object.get());
    objects_[handle] = std::move(object);
    return handle;
  }
  [[nodiscard]] std::shared_ptr<T> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }
  void remove(const T* object) { objects_.erase(handle_of(object)); }
  [[nodiscard]] std::vector<std::shared_ptr<T>> all() const {
    std::vector<std::shared_ptr<T>> objects;
    objects.reserve(objects_.size());
    for (const auto& entry : objects_) objects.push_back(entry.second);
    return objects;
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
};

struct Driver {
  std::mutex mutex;
  std::atomic<bool> forked = false;  // This is a child, which cannot use its parent's device.
  std::atomic<bool> faulted = false;
  CUresult sticky_error = CUDA_SUCCESS;
  uint64_t next_id = 1;

  CUprocessState process_state = CU_PROCESS_STATE_RUNNING;
  bool gate_closed = false;  // From the start of a process lock.
  int calls_in_progress = 0;
  std::condition_variable gate_changed;
  int communicators = 0;
  bool has_pool = false;
  void* window = nullptr;  // Stands for the mappings of a real driver's device files.

  std::vector<int> physical_devices;       // By ordinal: those that CUDA_VISIBLE_DEVICES shows.
  uint32_t host = 0;                       // That has them.
  std::vector<Context*> primary_contexts;  // One for each device, after cuInit.
  AddressSpace memory;
  std::map<CUmemGenericAllocationHandle, Allocation> allocations;
  Registry<CUcontext, Context> contexts;
  Registry<CUstream, Stream> streams;
  Registry<CUevent, Event> events;
  Registry<CUmodule, Module> modules;
  Registry<CUlibrary, Library> libraries;
  Registry<CUfunction, Function> functions;
  Registry<CUkernel, Function> kernels;
  std::string printed;  // By kernels. It reaches stdout when the host next waits for the device.

  [[nodiscard]] bool has_device(int device) const {
    return device >= 0 && static_cast<size_t>(device) < primary_contexts.size();
  }
};

[[nodiscard]] Driver& driver();

// No two hosts have the same devices.
[[nodiscard]] uint32_t this_host();
[[nodiscard]] CUuuid uuid_of(uint32_t host, int physical_device);

// Maps the window where it was before, or anywhere at first. False if that place is taken.
[[nodiscard]] bool map_window();
void unmap_window();

// The calling thread's contexts. Trivially destructible, because exit handlers call the API.
struct ContextStack {
  static constexpr int kCapacity = 64;
  Context* entries[kCapacity];
  int depth;

  [[nodiscard]] Context* top() const { return depth == 0 ? nullptr : entries[depth - 1]; }
};

[[nodiscard]] ContextStack& context_stack();

// Each includes those before it.
enum class Needs { kNothing, kInit, kNoFault, kContext };

// One API call in progress. It waits while the process is locked, and then holds the mutex.
class Call {
 public:
  explicit Call(Needs needs);
  Call(const Call&) = delete;
  ~Call();

  [[nodiscard]] CUresult status() const { return status_; }
  // The current context, which Needs::kContext guarantees.
  [[nodiscard]] Context& context() const { return *context_stack().top(); }
  [[nodiscard]] Lock& lock() { return lock_; }

  // Default streams are those of `context`, or else of the current one.
  CUresult find_stream(CUstream handle, std::shared_ptr<Stream>& stream,
                       Context* context = nullptr);
  // These release the mutex while they wait, and return the sticky error if there is one.
  CUresult wait_for(const std::vector<Marker>& markers);
  CUresult synchronize(const Context& context);

 private:
  Lock lock_;
  CUresult status_ = CUDA_SUCCESS;
  bool waited_ = false;
};

// Stores a result where the caller of the API asked for it.
template <typename T, typename Value>
CUresult give(T* destination, Value value) {
  if (destination == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *destination = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace reprise::cpu
