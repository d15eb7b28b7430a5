// Hooks for managed memory, which device/managed_memory.h serves from pinned memory.
#pragma once

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {

inline CUresult allocate_managed(auto /*real*/, CUdeviceptr* address, size_t size_bytes,
                                 unsigned flags) {
  if (address == nullptr || size_bytes == 0 ||
      (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return in_turn([&](Device& device) { return device.managed.allocate(*address, size_bytes); });
}

// Advice, prefetching and attaching say where pages should be, and ours never move.
inline CUresult place_pages(auto /*real*/, CUdeviceptr address, size_t size_bytes,
                            auto... /*how*/) {
  return in_turn([&](Device& device) {
    const std::optional<ManagedMemory::Block> block = device.managed.find(address);
    if (!block) {
      refuse("cuMemAdvise, cuMemPrefetchAsync or cuStreamAttachMemAsync of other memory",
             "give it memory from cudaMallocManaged, or leave the call out");
    }
    return size_bytes <= block->size_bytes - (address - block->start) ? CUDA_SUCCESS
                                                                      : CUDA_ERROR_INVALID_VALUE;
  });
}

inline CUresult attach_pages(auto real, CUstream /*stream*/, CUdeviceptr address, size_t size_bytes,
                             unsigned /*flags*/) {
  return place_pages(real, address, size_bytes);
}

// After the driver has said no. Setting one byte suits a bool and an integer alike.
inline void mark_if_managed(CUpointer_attribute attribute, void* value, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_IS_MANAGED || value == nullptr) return;
  Device& device = session().device;
  const std::lock_guard lock(device.turn);
  if (device.managed.find(address)) *static_cast<unsigned char*>(value) = 1;
}

inline CUresult describe_pointer(auto real, void* value, CUpointer_attribute attribute,
                                 CUdeviceptr address) {
  return guarded([&] {
    REPRISE_TRY_CUDA(real(value, attribute, address));
    mark_if_managed(attribute, value, address);
    return CUDA_SUCCESS;
  });
}

inline CUresult describe_pointer(auto real, unsigned count, CUpointer_attribute* attributes,
                                 void** values, CUdeviceptr address) {
  return guarded([&] {
    REPRISE_TRY_CUDA(real(count, attributes, values, address));
    for (unsigned i = 0; i < count; ++i) mark_if_managed(attributes[i], values[i], address);
    return CUDA_SUCCESS;
  });
}

}  // namespace reprise::interceptor::hooks
