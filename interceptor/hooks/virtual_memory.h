// Hooks for the application's own virtual memory management. With `--save driver` they only pass
// the calls on.
#pragma once

#include "interceptor/hooks/handles.h"

namespace reprise::interceptor::hooks {

// Runs `ours`, and then frees the memory that nothing refers to any more.
inline CUresult managing(Issue issue, FunctionRef<CUresult(Device&)> ours) {
  bool done = false;  // Freeing may meet a fault, after which the call is repeated.
  return in_turn([&](Device& device) {
    if (session().attachment.settings().save == msg::SaveMode::kDriver) return issue();
    if (!done) REPRISE_TRY_CUDA(ours(device));
    done = true;
    return device.virtual_memory.collect([&](CUdeviceptr home) { return device.pools.free(home); });
  });
}

// The same for a change to the mappings.
inline CUresult remapping(Issue issue, FunctionRef<CUresult(Device&)> ours) {
  return managing(issue, [&](Device& device) {
    REPRISE_TRY_CUDA(device.work.settle());
    REPRISE_TRY_CUDA(ours(device));
    if (device.virtual_memory.review([&](DeviceRange old) { device.work.before_overwrite(old); }))
      device.recipes.forget();
    return CUDA_SUCCESS;
  });
}

// Our copies may read more of a run than the application's work does, and so more than it has
// waited for. The wait is outside the turn, as that of cuMemFree is.
inline void before_withdrawing(CUdeviceptr address, size_t size_bytes) {
  const Pass pass;
  Device& device = session().device;
  std::unique_lock lock(device.turn);
  if (!device.virtual_memory.overlaps_run(address, size_bytes) || device.captures.any()) return;
  lock.unlock();
  device.wait_until_idle();
}

inline CUresult reserve_addresses(auto real, CUdeviceptr* start, size_t size_bytes, auto... how) {
  return noting([&] { return real(start, size_bytes, how...); },
                [&](Device& device) { device.virtual_memory.note_reserved(*start, size_bytes); });
}

inline CUresult free_addresses(auto real, CUdeviceptr start, size_t size_bytes) {
  return noting([&] { return real(start, size_bytes); },
                [&](Device& device) { device.virtual_memory.note_unreserved(start); });
}

inline CUresult create_memory(auto real, CUmemGenericAllocationHandle* handle, size_t size_bytes,
                              const CUmemAllocationProp* properties, unsigned long long flags) {
  if (handle == nullptr || properties == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    refuse("cuMemCreate for host or managed memory", "allocate that with cudaMallocHost");
  }
  // As where no fabric is set up. PyTorch probes for one, and would go on to export the memory.
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0)
    return CUDA_ERROR_NOT_PERMITTED;
  const auto create = [&](Device& device) {
    size_t granule = 0;
    REPRISE_TRY_CUDA(driver().cuMemGetAllocationGranularity(&granule, properties,
                                                            CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    if (size_bytes == 0 || size_bytes % granule != 0) return CUDA_ERROR_INVALID_VALUE;
    CUcontext context = current_context();
    CUdevice current = 0;
    if (driver().cuCtxGetDevice(&current) != CUDA_SUCCESS || current != properties->location.id) {
      REPRISE_TRY_CUDA(device.hold_primary_context(properties->location.id, context));
    }
    const ScopedContext scope(context);
    REPRISE_TRY_CUDA(device.pools.allocate_apart(*handle, size_bytes));
    device.virtual_memory.add(*handle, size_bytes, context, *properties);
    return CUDA_SUCCESS;
  };
  return managing([&] { return real(handle, size_bytes, properties, flags); }, create);
}

inline CUresult retain_memory(auto real, CUmemGenericAllocationHandle* handle, void* address) {
  if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return managing([&] { return real(handle, address); },
                  [&](Device& device) {
                    return device.virtual_memory.retain(*handle,
                                                        reinterpret_cast<CUdeviceptr>(address));
                  });
}

inline CUresult release_memory(auto real, CUmemGenericAllocationHandle handle) {
  return managing([&] { return real(handle); },
                  [&](Device& device) { return device.virtual_memory.let_go(handle); });
}

inline CUresult describe_memory(auto real, CUmemAllocationProp* properties,
                                CUmemGenericAllocationHandle handle) {
  if (properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return managing(
      [&] { return real(properties, handle); },
      [&](Device& device) { return device.virtual_memory.describe(*properties, handle); });
}

inline CUresult map_memory(auto real, CUdeviceptr address, size_t size_bytes, size_t offset,
                           CUmemGenericAllocationHandle handle, unsigned long long flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return remapping([&] { return real(address, size_bytes, offset, handle, flags); },
                   [&](Device& device) {
                     return device.virtual_memory.map(address, size_bytes, offset, handle);
                   });
}

inline CUresult unmap_memory(auto real, CUdeviceptr address, size_t size_bytes) {
  const auto issue = [&] { return real(address, size_bytes); };
  before_withdrawing(address, size_bytes);
  return remapping(issue, [&](Device& device) {
    // The driver would let it unmap a slab.
    if (!device.virtual_memory.is_in_run(address) &&
        device.allocations.map().find(DeviceAddress{address})) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    REPRISE_TRY_CUDA(issue());
    device.virtual_memory.note_unmapped(address, size_bytes);
    return CUDA_SUCCESS;
  });
}

inline CUresult set_access(auto real, CUdeviceptr address, size_t size_bytes,
                           const CUmemAccessDesc* grants, size_t count) {
  const auto issue = [&] { return real(address, size_bytes, grants, count); };
  if (grants != nullptr && std::any_of(grants, grants + count, [](const CUmemAccessDesc& grant) {
        return grant.flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
      })) {
    before_withdrawing(address, size_bytes);
  }
  return remapping(issue, [&](Device& device) {
    if (!device.virtual_memory.is_mapped(address)) return CUDA_ERROR_INVALID_VALUE;
    REPRISE_TRY_CUDA(issue());
    device.virtual_memory.note_access(address, size_bytes, {grants, count});
    return CUDA_SUCCESS;
  });
}

}  // namespace reprise::interceptor::hooks
