// The device's work that is not yet known to be good, and the first rung of recovery.
//
// That work is either one region, on queues of one context, which can be replayed; or unprotected
// operations on any queues. Going from one to the other, and letting results leave the device,
// first waits for it. A method that returns a fault has issued nothing: call recover(), and then
// the method again.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "analysis/footprint/region.h"
#include "interceptor/agent_link.h"
#include "interceptor/device/back_off.h"
#include "interceptor/device/injector.h"
#include "interceptor/device/lanes.h"
#include "interceptor/device/ranges.h"
#include "interceptor/device/recipes.h"
#include "interceptor/device/replay_log.h"
#include "interceptor/device/scratch_ranges.h"
#include "interceptor/device/transfers.h"
#include "interceptor/device/virtual_memory.h"
#include "interceptor/profile/profiler.h"

namespace reprise::interceptor {

// Whether the error comes from work that ran on the device, and not from the call that returns it.
[[nodiscard]] bool is_fault(CUresult result);

class Work {
 public:
  Work(AgentLink& link, const Attachment& attachment, Injector& injector, Transfers& transfers,
       const Captures& captures, const VirtualMemory& virtual_memory, Profiler& profiler,
       Recipes& recipes)
      : link_(link),
        attachment_(attachment),
        injector_(injector),
        transfers_(transfers),
        captures_(captures),
        virtual_memory_(virtual_memory),
        profiler_(profiler),
        recipes_(recipes) {}

  // Of an operation that is part of a LibraryCall.
  struct Part {
    const void* call;
    bool is_tight;             // The call is, once it is complete.
    uint64_t uncounted_bytes;  // Of its writes: scratch, and what an earlier part has counted.
  };

  // Issues an operation that stays on the device. `replay` is null if it cannot be run again.
  CUresult submit(const Queue& queue, const Footprint& footprint, const Operation* replay,
                  Issue issue, const Part* part = nullptr);
  // Names the open region, if there is one.
  [[nodiscard]] std::optional<uint64_t> open_region() const {
    return region_open() ? std::optional(settlements()) : std::nullopt;
  }
  // Closes the open region if submit() would. `joins` says whether `region` is still open then.
  CUresult would_join(uint64_t region, const Queue& queue, const Footprint& footprint, bool& joins);
  // Operations of that region have together certainly written these bytes.
  void note_written(uint64_t region, const std::vector<Box>& boxes);
  // Makes way for a transfer, collective or callback, which the caller then issues. No region
  // includes these.
  CUresult before_exchange(const Queue& queue, DeviceRange written);
  // The same for a copy to the host, whose bytes the application may then find wrong.
  CUresult before_download(const Queue& queue);
  // Work there may wait for the host, as a callback can. We must then not wait for the whole
  // device.
  void note_host_work(const Queue& queue);
  [[nodiscard]] bool has_host_work();
  // These bytes are about to be freed, or written by something other than submit().
  void before_overwrite(DeviceRange range);

  // Waits for the work, and forgets it if it was good. Where Transfers forbids the wait, the work
  // becomes unprotected instead. Either way no region is open afterwards.
  CUresult settle();
  // Waits for the work and for exchanges, however long they take.
  CUresult drain();
  // Settles, and waits for the queue unless Transfers forbids it.
  CUresult wait_if_safe(const Queue& queue, bool& waited);
  // Before a stream is destroyed.
  CUresult forget(CUstream stream);
  // Before an instance of a graph is changed or destroyed, since a replay would launch it.
  CUresult before_change(const void* graph_instance);
  // To be told of events, in the driver's order.
  [[nodiscard]] Lanes& lanes() { return lanes_; }
  [[nodiscard]] ScratchRanges& scratch() { return scratch_; }
  // With the device idle, and leaving it so.
  CUresult zero_scratch();
  // Gives up all that we hold in contexts. After drain().
  void release();

  // Changes whenever work is forgotten. The one method that needs no lock.
  [[nodiscard]] uint64_t settlements() const { return settlements_.load(); }
  [[nodiscard]] const std::vector<CUcontext>& contexts() const { return contexts_; }
  // Takes the rung that the coordinator chooses, for a fault seen in a call that began at
  // `settlements_before`. False if the application is to see the error.
  bool recover(CUresult fault, uint64_t settlements_before);
  // Takes the rung that the coordinator chooses, for a result that the application rejects. True if
  // the region that the last download closed has been run again.
  bool redo_for(std::string complaint);
  // The application has seen these first launches end well: all of them, or those of one queue.
  void clear_suspects(const std::optional<Queue>& only, uint64_t launches);
  // A fault that happened somewhere in the work that is not known to be good.
  [[nodiscard]] msg::Fault describe(msg::FaultKind kind, int code, std::string text) const;

  // Of the budget for copies, the part that we may still take in the current context.
  [[nodiscard]] uint64_t unreserved_bytes() const;

 private:
  struct Exchanges {
    Queue queue;
    RangeSet written;
  };

  // A region that one download has closed, with nothing done since.
  struct Redoable {
    Queue queue;
    uint64_t launches;
  };

  // Yields a plan for the open region, with room for its copies, or null if there can be none.
  CUresult plan_for(const Queue& queue, const Footprint& footprint, const Region::Plan*& plan);
  // The queues but `queue` whose exchanges may be writing in these ranges.
  [[nodiscard]] std::vector<Queue> other_writers(const Queue& queue,
                                                 std::span<const DeviceRange> ranges) const;
  // The operation has been issued, behind its copies.
  void join_region(const Queue& queue, const Footprint& footprint, const Region::Plan& plan,
                   const Operation& replay, const Part* part);
  // They are no longer scratch. Waits until a save in progress needs none of them.
  void make_way_for_write(DeviceRange range);
  CUresult abandon_plan(const Queue& queue);
  CUresult prove();
  // Waits for every queue, whatever each reports, and gives the first error.
  CUresult wait_for_all();
  void drop_region();
  CUresult wait_for(const Queue& queue);
  void note_context(CUcontext context);
  void forget_work();
  [[nodiscard]] bool region_open() const { return region_ && !region_->empty(); }

  AgentLink& link_;
  const Attachment& attachment_;
  Injector& injector_;
  Transfers& transfers_;
  const Captures& captures_;
  const VirtualMemory& virtual_memory_;
  Profiler& profiler_;
  Recipes& recipes_;

  std::optional<Region> region_;  // Made at first use, when the settings are known.
  BackOff back_off_;
  Lanes lanes_;
  ReplayLog log_;
  // A replay then also undoes a stray write: all that it may write is copied or certainly written.
  bool region_is_tight_ = true;
  std::optional<Redoable> redoable_;
  ScratchRanges scratch_;
  std::vector<Queue> host_work_;
  std::vector<Queue> unproven_;
  uint64_t unproven_launches_from_ = 0;
  uint64_t unproven_operations_ = 0;
  // How long work went on after the last transfer, by its number of operations.
  std::array<Clock::duration, 64> recent_waits_{};
  std::vector<Exchanges> exchanges_;  // Those that may still be running.
  std::vector<CUcontext> contexts_;
  std::atomic<uint64_t> settlements_ = 0;
  bool handed_over_ = false;
};

}  // namespace reprise::interceptor
