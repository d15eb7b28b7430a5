// Hooks for stream-ordered allocation and memory pools.
#pragma once

#include <optional>

#include "interceptor/hooks/handles.h"

namespace reprise::interceptor::hooks {

// Without a pool, from the current one of the stream's device.
CUresult allocate_in_order(CUdeviceptr* address, size_t size_bytes,
                           std::optional<CUmemoryPool> pool, const Queue& queue);
CUresult free_in_order(CUdeviceptr address, const Queue& queue);
CUresult add_pool(CUmemoryPool* pool, const CUmemPoolProps* properties, Issue issue);
// Puts our figure in place of that of the driver's empty pool.
void correct_usage(Pools& pools, CUmemoryPool pool, CUmemPool_attribute attribute, void* value);
void reset_high_usage(Pools& pools, CUmemoryPool pool, CUmemPool_attribute attribute);

inline CUresult allocate_async(auto real, CUdeviceptr* address, size_t size_bytes,
                               CUstream stream) {
  return allocate_in_order(address, size_bytes, {}, Queue::of(nullptr, stream, real.per_thread));
}

inline CUresult allocate_from_pool(auto real, CUdeviceptr* address, size_t size_bytes,
                                   CUmemoryPool pool, CUstream stream) {
  return allocate_in_order(address, size_bytes, pool, Queue::of(nullptr, stream, real.per_thread));
}

inline CUresult free_async(auto real, CUdeviceptr address, CUstream stream) {
  return free_in_order(address, Queue::of(nullptr, stream, real.per_thread));
}

inline CUresult create_pool(auto real, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return add_pool(pool, properties, [&] { return real(pool, properties); });
}

inline CUresult get_pool(auto real, CUmemoryPool* pool, CUdevice ordinal) {
  return noting([&] { return real(pool, ordinal); },
                [&](Device& device) { device.pools.add(*pool, {ordinal}); });
}

inline CUresult destroy_pool(auto real, CUmemoryPool pool) {
  return noting([&] { return real(pool); }, [&](Device& device) { device.pools.remove(pool); });
}

inline CUresult trim_pool(auto real, CUmemoryPool pool, size_t kept_bytes) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(real(pool, kept_bytes));
    return device.pools.trim();
  });
}

inline CUresult get_pool_attribute(auto real, CUmemoryPool pool, CUmemPool_attribute attribute,
                                   void* value) {
  return noting([&] { return real(pool, attribute, value); },
                [&](Device& device) { correct_usage(device.pools, pool, attribute, value); });
}

inline CUresult set_pool_attribute(auto real, CUmemoryPool pool, CUmemPool_attribute attribute,
                                   void* value) {
  return noting([&] { return real(pool, attribute, value); },
                [&](Device& device) { reset_high_usage(device.pools, pool, attribute); });
}

}  // namespace reprise::interceptor::hooks
