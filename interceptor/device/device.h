// The application's use of the device, and the lock that puts its threads' operations in one order.
//
// The log of a region must be in the order in which the driver took its operations. So `turn` is
// held while one is issued and while a region closes, though both can block. It is never held for a
// wait, transfer or collective of the application's own.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "interceptor/device/allocations.h"
#include "interceptor/device/auditor.h"
#include "interceptor/device/graph_memory.h"
#include "interceptor/device/graphs.h"
#include "interceptor/device/injector.h"
#include "interceptor/device/kernels.h"
#include "interceptor/device/managed_memory.h"
#include "interceptor/device/pools.h"
#include "interceptor/device/vacated_ranges.h"
#include "interceptor/device/verifier.h"
#include "interceptor/device/work.h"

namespace reprise::interceptor {

struct PrimaryContext {
  CUcontext handle = nullptr;
  int retains = 0;  // Those that we have seen.
};

class Device {
 public:
  Device(AgentLink& link, const Attachment& attachment)
      : transfers(captures),
        injector(link, transfers),
        allocations(link, attachment),
        kernels(link, attachment, allocations.map(), captures),
        graphs(kernels),
        virtual_memory(allocations),
        profiler(attachment, allocations.map(), captures),
        recipes(attachment, allocations, kernels),
        work(link, attachment, injector, transfers, captures, virtual_memory, profiler, recipes),
        verifier(link, attachment, work, transfers),
        auditor(attachment, allocations, work, transfers),
        pools(allocations, work, transfers),
        graph_memory(allocations, pools) {}

  Captures captures;
  Transfers transfers;  // Under `turn`.
  Injector injector;
  std::atomic<bool> initialized = false;  // Whether the process has called cuInit.
  std::atomic<int> joining = 0;           // Threads that are making communicators.

  std::mutex turn;  // Guards the members down to the first method.
  Allocations allocations;
  Kernels kernels;
  Graphs graphs;
  ManagedMemory managed;
  VirtualMemory virtual_memory;
  Profiler profiler;
  Recipes recipes;
  Work work;
  Verifier verifier;
  Auditor auditor;
  Pools pools;
  GraphMemory graph_memory;
  std::map<CUdevice, PrimaryContext> primary_contexts;
  // Kept between operations only so that they need not allocate.
  Bytes argument_scratch;
  Bytes replay_scratch;
  std::vector<DeviceRange> given_scratch;
  Footprint footprint_scratch;

  // Starts the driver and retains a device's primary context, as a runtime does. Under `turn`.
  CUresult hold_primary_context(CUdevice ordinal, CUcontext& context);

  // Repeats `call`, which takes `turn` if it needs it, until it reports no fault that we repair.
  CUresult recovering(Issue call) {
    for (;;) {
      const uint64_t settlements = work.settlements();
      const CUresult result = call();
      if (result == CUDA_SUCCESS || !is_fault(result)) return result;
      const std::lock_guard lock(turn);
      if (!work.recover(result, settlements)) return result;
    }
  }

  // The same for a wait or a query of the application's, which must not hold `turn`.
  CUresult waiting(Issue call);

  // A fault that was handed over in a call that cannot return it may never show again. The
  // application gets it from its next wait or download instead, as it would have from the driver.
  CUresult defer(CUresult result) {
    if (is_fault(result)) deferred_ = result;
    return result;
  }
  CUresult take_deferred() {
    return deferred_.load() == CUDA_SUCCESS ? CUDA_SUCCESS : deferred_.exchange(CUDA_SUCCESS);
  }

  // Whether NCCL is known to be waiting, or working. Never blocks.
  [[nodiscard]] bool is_exchanging();

  // The steps of a snapshot, with the gate closed. The first holds no lock and reports nothing, so
  // it can be left behind if the device's work turns out to wait for a thread that the gate holds.
  void wait_until_idle();
  Status drain();
  Status release();
  Status reacquire(std::span<const msg::DeviceMove> moves);

 private:
  std::atomic<CUresult> deferred_ = CUDA_SUCCESS;
  VacatedRanges vacated_;
  bool locked_ = false;
  bool checkpointed_ = false;
};

}  // namespace reprise::interceptor
