#include "interceptor/hooks/memory.h"

#include <algorithm>

#include "interceptor/mpi/device_buffers.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

DeviceRange range_of(CUdeviceptr start, uint64_t size_bytes) {
  return {DeviceAddress{start},
          DeviceAddress{start + std::min<uint64_t>(size_bytes, UINT64_MAX - start)}};
}

bool is_in_allocation(const Device& device, DeviceRange range) {
  const std::optional<DeviceRange> allocation = device.allocations.map().find(range.begin);
  return allocation && range.size_bytes() > 0 && range.end <= allocation->end;
}

// A copy or a fill may go to a stream of another context than the current one.
Queue queue_behind(CUstream stream, bool per_thread) {
  Queue queue = Queue::current(stream, per_thread);
  if (queue.stream != CU_STREAM_LEGACY && queue.stream != CU_STREAM_PER_THREAD) {
    (void)REPRISE_CUDA(cuStreamGetCtx)(stream, &queue.context);
  }
  return queue;
}

// Under the device's turn. The write is issued, so a fault is left for the next call to report.
CUresult after_write(Device& device, const Queue& queue) {
  if (may_stage_buffers()) (void)device.transfers.note_write(queue);
  return CUDA_SUCCESS;
}

// For a copy or a fill that stays on the device. Under its turn.
CUresult submit_on(Device& device, CUstream stream, bool per_thread, const Footprint& footprint,
                   const Operation& replay, Issue issue) {
  if (device.captures.takes(stream, per_thread)) return issue();
  const Queue queue = queue_behind(stream, per_thread);
  // Work in another context joins no region, whose copies lie in the current one.
  REPRISE_TRY_CUDA(device.work.submit(
      queue, footprint, queue.context == current_context() ? &replay : nullptr, issue));
  return after_write(device, queue);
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
    if (!range) return issue();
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

CUresult exchange(DeviceRange written, CUstream stream, bool per_thread, Issue issue) {
  return guarded([&] {
    Device& device = session().device;
    if (device.captures.takes(stream, per_thread)) return issue();
    std::unique_lock lock(device.turn);
    const Queue queue = queue_behind(stream, per_thread);
    REPRISE_TRY_CUDA(device.work.before_exchange(queue, written));
    lock.unlock();
    REPRISE_TRY_CUDA(issue());
    if (written.size_bytes() == 0) return CUDA_SUCCESS;
    lock.lock();
    return after_write(device, queue);
  });
}

CUresult submit_copy(const CopyOperation& copy, CUstream stream, bool per_thread, Issue issue) {
  const DeviceRange to = range_of(copy.to, copy.size_bytes);
  const DeviceRange from = range_of(copy.from, copy.size_bytes);
  bool stays_on_device = false;
  bool writes_saved = false;
  const CUresult result = in_turn([&](Device& device) {
    writes_saved =
        device.allocations.map().find(to.begin) || device.virtual_memory.is_mapped(raw(to.begin));
    stays_on_device = is_in_allocation(device, to) && is_in_allocation(device, from);
    if (!stays_on_device) return CUDA_SUCCESS;
    return submit_on(device, stream, per_thread, Footprint::copy(to, from), {copy}, issue);
  });
  if (stays_on_device) return result;
  return exchange(writes_saved ? to : DeviceRange{}, stream, per_thread, issue);
}

CUresult submit_fill(const FillOperation& fill, CUstream stream, bool per_thread, Issue issue) {
  const DeviceRange to = range_of(fill.to, fill.count * fill.element_bytes);
  return in_turn([&](Device& device) {
    return submit_on(device, stream, per_thread,
                     is_in_allocation(device, to) ? Footprint::fill(to) : Footprint{}, {fill},
                     issue);
  });
}

}  // namespace reprise::interceptor::hooks
