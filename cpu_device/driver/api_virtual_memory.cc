// Driver API: virtual memory management. None of it waits for the device.

#include <algorithm>

#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

bool is_granular(uint64_t value) { return value % kGranuleBytes == 0; }

CUresult check_location(const CUmemLocation& location) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) return CUDA_ERROR_INVALID_VALUE;
  return driver().has_device(location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult check_properties(const CUmemAllocationProp* properties) {
  if (properties == nullptr || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if ((properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_FABRIC) >
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return check_location(properties->location);
}

CUmemGenericAllocationHandle retain(const std::shared_ptr<Backing>& backing) {
  const auto [entry, is_new] = driver().allocations.try_emplace(backing->id(), Allocation{backing});
  if (!is_new) ++entry->second.references;
  return entry->first;
}

std::shared_ptr<Backing> backing_of(CUmemGenericAllocationHandle handle) {
  const auto found = driver().allocations.find(handle);
  return found == driver().allocations.end() ? nullptr : found->second.backing;
}

// The mappings that are exactly these addresses, or none.
std::vector<Range*> whole_mappings(uint64_t address, uint64_t size_bytes) {
  std::vector<Range*> ranges = driver().memory.covering(address, size_bytes);
  if (ranges.empty() || ranges.front()->begin != address ||
      ranges.back()->end() != address + size_bytes) {
    return {};
  }
  for (const Range* range : ranges) {
    if (range->origin != Range::Origin::kMap) return {};
  }
  return ranges;
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  ENTER(kInit);
  RETURN_IF_FAILED(check_properties(properties));
  return give(granularity, kGranuleBytes);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size_bytes, size_t alignment,
                             CUdeviceptr hint, unsigned long long flags) {
  ENTER(kNoFault);
  if (address == nullptr || size_bytes == 0 || !is_granular(size_bytes) || !is_granular(hint) ||
      (alignment & (alignment - 1)) != 0 || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto begin =
      driver().memory.reserve(size_bytes, std::max(alignment, kGranuleBytes), hint, true);
  return begin ? give(address, *begin) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size_bytes) {
  ENTER(kNoFault);
  const auto* reservation = driver().memory.reservation_at(address);
  if (reservation == nullptr || !reservation->is_virtual || reservation->begin != address ||
      reservation->size_bytes != size_bytes || driver().memory.overlaps(address, size_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  driver().memory.unreserve(address);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size_bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  ENTER(kNoFault);
  RETURN_IF_FAILED(check_properties(properties));
  if (handle == nullptr || size_bytes == 0 || !is_granular(size_bytes) || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  // There is no fabric. PyTorch learns that here, and not from the granularity.
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0)
    return CUDA_ERROR_NOT_PERMITTED;
  const bool shareable = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
  const auto backing =
      Backing::allocate(shareable ? Backing::Kind::kShareable : Backing::Kind::kDevice,
                        properties->location.id, size_bytes);
  return backing ? give(handle, retain(backing)) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER(kNoFault);
  const auto found = driver().allocations.find(handle);
  if (found == driver().allocations.end()) return CUDA_ERROR_INVALID_VALUE;
  if (--found->second.references == 0) driver().allocations.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  ENTER(kNoFault);
  const Range* range = driver().memory.range_at(reinterpret_cast<uint64_t>(address));
  if (handle == nullptr || range == nullptr || range->origin != Range::Origin::kMap) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(handle, retain(range->backing));
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  ENTER(kNoFault);
  const auto backing = backing_of(handle);
  if (!backing) return CUDA_ERROR_INVALID_VALUE;
  CUmemAllocationProp value{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, backing->device()}};
  if (backing->kind() != Backing::Kind::kDevice) {
    value.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  return give(properties, value);
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  ENTER(kNoFault);
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return CUDA_ERROR_NOT_SUPPORTED;
  const auto backing = backing_of(handle);
  if (descriptor == nullptr || flags != 0 || !backing ||
      backing->kind() != Backing::Kind::kShareable) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Fd fd = backing->share();
  return fd ? give(static_cast<int*>(descriptor), fd.release()) : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  ENTER(kNoFault);
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return CUDA_ERROR_NOT_SUPPORTED;
  const auto backing = Backing::import(static_cast<int>(reinterpret_cast<intptr_t>(descriptor)));
  if (handle == nullptr || !backing) return CUDA_ERROR_INVALID_VALUE;
  return give(handle, retain(backing));
}

CUresult cuMemMap(CUdeviceptr address, size_t size_bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  ENTER(kNoFault);
  if (offset != 0) return CUDA_ERROR_NOT_SUPPORTED;
  auto backing = backing_of(handle);
  const auto* reservation = driver().memory.reservation_at(address);
  if (!backing || flags != 0 || size_bytes == 0 || size_bytes > backing->bytes().size() ||
      !is_granular(address) || !is_granular(size_bytes) || reservation == nullptr ||
      !reservation->is_virtual ||
      address + size_bytes > reservation->begin + reservation->size_bytes ||
      driver().memory.overlaps(address, size_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  driver().memory.add({address, size_bytes, Range::Origin::kMap, std::move(backing)});
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size_bytes) {
  ENTER(kNoFault);
  const std::vector<Range*> ranges = whole_mappings(address, size_bytes);
  for (const Range* range : ranges) driver().memory.remove(range->begin);
  return ranges.empty() ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size_bytes, const CUmemAccessDesc* descriptions,
                        size_t count) {
  ENTER(kNoFault);
  const std::vector<Range*> ranges = whole_mappings(address, size_bytes);
  if (ranges.empty() || descriptions == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  const std::span grants(descriptions, count);
  for (const CUmemAccessDesc& grant : grants) RETURN_IF_FAILED(check_location(grant.location));
  for (const CUmemAccessDesc& grant : grants) {
    for (Range* range : ranges) {
      range->readers[grant.location.id] = grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
      range->writers[grant.location.id] = grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  ENTER(kNoFault);
  const Range* range = driver().memory.range_at(address);
  if (range == nullptr || location == nullptr) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_FAILED(check_location(*location));
  if (range->writers[location->id]) return give(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  return give(flags, range->readers[location->id] ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                  : CU_MEM_ACCESS_FLAGS_PROT_NONE);
}
