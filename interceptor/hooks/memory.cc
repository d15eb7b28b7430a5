#include "interceptor/hooks/memory.h"

#include <algorithm>

#include "interceptor/device/library_call.h"
#include "interceptor/mpi/device_buffers.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

// Under the device's turn. The write is issued, so a fault is left for the next call to report.
CUresult after_write(Device& device, const Queue& queue) {
  if (may_stage_buffers()) (void)device.transfers.note_write(queue);
  return CUDA_SUCCESS;
}

// The library's call that a copy or a fill is part of, or null if it stands alone.
LibraryCall* call_that_admits(const Queue& queue, const Footprint& footprint,
                              const AllocationMap& allocations) {
  LibraryCall* call = LibraryCall::current();
  if (call == nullptr || !footprint.bounded) return nullptr;
  std::vector<DeviceRange> given;
  for (const auto* boxes : {&footprint.may_read_first, &footprint.may_write}) {
    for (const Box& box : *boxes) given.push_back(*allocations.find(box.begin));
  }
  return call->admit(queue, footprint, given, allocations) != nullptr ? call : nullptr;
}

// For a copy or a fill that stays on the device. Under its turn.
CUresult submit_on(Device& device, CUstream stream, bool per_thread, const Footprint& footprint,
                   const Operation& replay, Issue issue) {
  if (device.captures.takes(stream, per_thread)) return issue();
  const Queue queue = Queue::behind(stream, per_thread);
  // Work in another context joins no region, whose copies lie in the current one.
  const Operation* logged = queue.context == current_context() ? &replay : nullptr;
  const auto run = [&] { return device.profiler.time_copy(queue, {}, issue); };
  LibraryCall* call = call_that_admits(queue, footprint, device.allocations.map());
  REPRISE_TRY_CUDA(call != nullptr ? call->submit(device.work, device.recipes, queue, logged, run)
                                   : device.work.submit(queue, footprint, logged, run));
  const bool fills = std::holds_alternative<FillOperation>(replay.what);
  footprint.for_each_written_hull([&](DeviceRange range) {
    note_effect(session().attachment, fills ? msg::EffectKind::kFill : msg::EffectKind::kWrite,
                range);
  });
  return after_write(device, queue);
}

// One that does not stay inside device allocations is an exchange, which writes `written`.
CUresult copy_or_exchange(const auto& copy, const Operation& replay, DeviceRange written,
                          CUstream stream, bool per_thread, Issue issue) {
  bool stays_on_device = false;
  const CUresult result = in_turn([&](Device& device) {
    trace(copy, device.allocations.map(), device.footprint_scratch);
    stays_on_device = device.footprint_scratch.bounded;
    if (!stays_on_device) return CUDA_SUCCESS;
    return submit_on(device, stream, per_thread, device.footprint_scratch, replay, issue);
  });
  return stays_on_device ? result : exchange(written, stream, per_thread, issue, true);
}

}  // namespace

CUresult allocate_rows(CUdeviceptr* address, size_t row_bytes, size_t rows) {
  if (address == nullptr) return CUDA_ERROR_INVALID_VALUE;
  size_t size_bytes = 0;
  if (__builtin_mul_overflow(row_bytes, rows, &size_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  return in_turn([&](Device& device) { return device.pools.allocate_apart(*address, size_bytes); });
}

CUresult free_allocation(CUdeviceptr address, Issue issue) {
  return guarded([&] {
    Device& device = session().device;
    std::unique_lock lock(device.turn);
    const std::optional<ManagedMemory::Block> managed = device.managed.find(address);
    if (!managed && !device.allocations.map().find(DeviceAddress{address})) return issue();
    if (!managed && !device.pools.is_live(address)) return CUDA_ERROR_INVALID_VALUE;
    // cuMemFree waits for the device, and unmapping does not. That work may need another thread.
    if (!device.captures.any()) {
      const ScopedContext scope(managed ? managed->context
                                        : device.allocations.context_of(address));
      lock.unlock();
      REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
      lock.lock();
    }
    return managed ? device.managed.free(address) : device.pools.free(address);
  });
}

CUresult find_allocation(CUdeviceptr* start, size_t* size_bytes, CUdeviceptr address, Issue issue) {
  return in_turn([&](Device& device) {
    const std::optional<DeviceRange> range = device.allocations.map().find(DeviceAddress{address});
    if (!range || device.virtual_memory.is_mapped(address)) return issue();
    if (start != nullptr) *start = raw(range->begin);
    if (size_bytes != nullptr) *size_bytes = range->size_bytes();
    return CUDA_SUCCESS;
  });
}

CUresult hide_reserve(size_t* free_bytes, size_t* total_bytes, Issue issue) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(issue());
    const msg::RankSettings& settings = session().attachment.settings();
    const auto hide = [&](size_t* figure, size_t bytes) {
      if (figure != nullptr && settings.analysis) *figure -= std::min(*figure, bytes);
    };
    hide(free_bytes, device.work.unreserved_bytes());
    hide(total_bytes, settings.undo_bytes);
    return CUDA_SUCCESS;
  });
}

CUresult exchange(DeviceRange written, CUstream stream, bool per_thread, Issue issue,
                  bool is_copy) {
  if (is_copy) REPRISE_TRY_CUDA(session().device.take_deferred());
  return guarded([&] {
    Device& device = session().device;
    if (device.captures.takes(stream, per_thread)) return issue();
    std::unique_lock lock(device.turn);
    const Queue queue = Queue::behind(stream, per_thread);
    REPRISE_TRY_CUDA(is_copy && written.size_bytes() == 0
                         ? device.work.before_download(queue)
                         : device.work.before_exchange(queue, written));
    if (!is_copy) device.work.note_host_work(queue);
    const DeviceTimer::Mark mark =
        device.profiler.begin_work(queue, {.kind = msg::SpanKind::kCopy});
    lock.unlock();
    const CUresult issued = issue();
    if (mark == 0 && written.size_bytes() == 0) return issued;
    lock.lock();
    device.profiler.end_work(mark, issued == CUDA_SUCCESS);
    return issued != CUDA_SUCCESS || written.size_bytes() == 0 ? issued
                                                               : after_write(device, queue);
  });
}

CUresult submit_copy(const CopyOperation& copy, bool to_host, CUstream stream, bool per_thread,
                     Issue issue) {
  CallSpan::note_bytes(copy.size_bytes);
  // Even a target that we do not know counts as written: it may be a variable not yet bound.
  return copy_or_exchange(copy, {copy},
                          to_host ? DeviceRange{} : range_of(copy.to, copy.size_bytes), stream,
                          per_thread, issue);
}

CUresult submit_pitched_copy(const CUDA_MEMCPY3D& copy, CUstream stream, bool per_thread,
                             Issue issue) {
  CallSpan::note_bytes(copy.WidthInBytes * copy.Height * copy.Depth);
  return copy_or_exchange(copy, {PitchedCopyOperation{}, std::as_bytes(std::span(&copy, 1))},
                          kAllMemory, stream, per_thread, issue);
}

CUresult submit_fill(const FillOperation& fill, CUstream stream, bool per_thread, Issue issue) {
  CallSpan::note_bytes(fill.count * fill.element_bytes * fill.rows);
  return in_turn([&](Device& device) {
    trace(fill, device.allocations.map(), device.footprint_scratch);
    return submit_on(device, stream, per_thread, device.footprint_scratch, {fill}, issue);
  });
}

}  // namespace reprise::interceptor::hooks
