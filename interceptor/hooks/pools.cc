#include "interceptor/hooks/pools.h"

namespace reprise::interceptor::hooks {
namespace {

// Unlike its handle, a stream's id is never used again.
CUresult identify(const Queue& queue, unsigned long long& id) {
  return REPRISE_CUDA(cuStreamGetId)(queue.stream, &id);
}

bool is_high_usage(CUmemPool_attribute attribute) {
  return attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
         attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
}

}  // namespace

CUresult allocate_in_order(CUdeviceptr* address, size_t size_bytes,
                           std::optional<CUmemoryPool> pool, const Queue& queue) {
  if (address == nullptr || pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return in_turn([&](Device& device) {
    const RelaxedCaptureMode relaxed(device.captures);
    CUcontext context = nullptr;
    CUdevice ordinal = 0;
    REPRISE_TRY_CUDA(REPRISE_CUDA(cuStreamGetCtx)(queue.stream, &context));
    const ScopedContext scope(context);
    REPRISE_TRY_CUDA(driver().cuCtxGetDevice(&ordinal));
    if (!pool) {
      REPRISE_TRY_CUDA(REPRISE_CUDA(cuDeviceGetMemPool)(&pool.emplace(), ordinal));
      device.pools.add(*pool, {ordinal});
    }
    const Pools::Pool* known = device.pools.find(*pool);
    if (known == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (known->device != ordinal) {
      refuse("cuMemAllocFromPoolAsync on a stream of another device",
             "use one of the pool's device");
    }
    if (device.captures.takes(queue.stream, false)) {
      return device.graph_memory.allocate(*address, size_bytes, queue);
    }
    unsigned long long stream_id = 0;
    REPRISE_TRY_CUDA(identify(queue, stream_id));
    return device.pools.allocate(*address, size_bytes, *pool, stream_id);
  });
}

CUresult free_in_order(CUdeviceptr address, const Queue& queue) {
  return in_turn([&](Device& device) {
    if (device.captures.takes(queue.stream, false)) {
      return address == 0 ? CUDA_SUCCESS : device.graph_memory.free(address, queue);
    }
    unsigned long long stream_id = 0;
    REPRISE_TRY_CUDA(identify(queue, stream_id));
    return address == 0 ? CUDA_SUCCESS : device.pools.free_after(address, stream_id);
  });
}

CUresult add_pool(CUmemoryPool* pool, const CUmemPoolProps* properties, Issue issue) {
  if (properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    refuse("cuMemPoolCreate for host or managed memory", "allocate that with cudaMallocHost");
  }
  return noting(issue, [&](Device& device) {
    device.pools.add(*pool, {properties->location.id, properties->maxSize});
  });
}

void correct_usage(Pools& pools, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const Pools::Pool* known = pools.find(pool);
  if (known == nullptr) return;
  if (is_high_usage(attribute)) *static_cast<cuuint64_t*>(value) = known->high_bytes;
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ||
      attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) {
    *static_cast<cuuint64_t*>(value) = known->used_bytes;
  }
}

void reset_high_usage(Pools& pools, CUmemoryPool pool, CUmemPool_attribute attribute) {
  Pools::Pool* known = pools.find(pool);
  if (known != nullptr && is_high_usage(attribute)) known->high_bytes = known->used_bytes;
}

}  // namespace reprise::interceptor::hooks
