// Driver API: stream-ordered allocation. A pool keeps nothing in reserve: memory goes back when
// its stream reaches the free, so that a use after that faults.

#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

#define ENTER_IN_CONTEXT_FOR_STREAM(handle)           \
  ENTER(kContext);                                    \
  std::shared_ptr<Stream> stream;                     \
  RETURN_IF_FAILED(call.find_stream(handle, stream)); \
  if (stream->captured) unimplemented("allocating or freeing in a stream capture")

#define ENTER_FOR_POOL(handle)                \
  ENTER(kNoFault);                            \
  const auto pool = pools().all.find(handle); \
  if (!pool) return CUDA_ERROR_INVALID_VALUE

namespace {

struct Pool {
  int device = 0;
  uint64_t most_bytes = 0;  // 0 for no limit.
  uint64_t release_threshold_bytes = 0;
  uint64_t high_bytes = 0;
  std::map<CUmemPool_attribute, int> reuse;
  std::map<CUdeviceptr, std::weak_ptr<Backing>> blocks;

  // Blocks also go by cuMemFree, and with their context.
  uint64_t used_bytes() {
    std::erase_if(blocks, [](const auto& block) { return block.second.expired(); });
    uint64_t sum = 0;
    for (const auto& [address, backing] : blocks) {
      if (const Range* range = driver().memory.range_at(address)) sum += range->size_bytes;
    }
    return sum;
  }
};

struct Pools {
  Registry<CUmemoryPool, Pool> all;
  std::map<int, CUmemoryPool> defaults;
  std::map<int, CUmemoryPool> chosen;

  CUmemoryPool default_of(int device) {
    CUmemoryPool& pool = defaults[device];
    if (pool == nullptr) pool = all.add(std::make_shared<Pool>(Pool{device}));
    return pool;
  }
  CUmemoryPool current_of(int device) {
    return chosen.contains(device) ? chosen[device] : default_of(device);
  }
};

Pools& pools() {
  static Pools& instance = *new Pools;  // Exit handlers still use it.
  return instance;
}

CUresult allocate(CUdeviceptr* address, size_t size_bytes, CUmemoryPool handle, Context& context) {
  const auto pool = pools().all.find(handle);
  if (!pool || address == nullptr) return CUDA_ERROR_INVALID_VALUE;
  driver().has_pool = true;
  if (size_bytes == 0) return give(address, 0);
  const uint64_t used_bytes = pool->used_bytes();
  if (pool->most_bytes != 0 && size_bytes > pool->most_bytes - used_bytes) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const Range* range =
      driver().memory.allocate(Range::Origin::kAlloc, &context, pool->device, size_bytes);
  if (range == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  pool->blocks[range->begin] = range->backing;
  pool->high_bytes = std::max(pool->high_bytes, used_bytes + size_bytes);
  return give(address, range->begin);
}

bool is_reuse_policy(CUmemPool_attribute attribute) {
  return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
         attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

}  // namespace

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size_bytes, CUstream handle) {
  ENTER_IN_CONTEXT_FOR_STREAM(handle);
  return allocate(address, size_bytes, pools().current_of(stream->context.device), stream->context);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size_bytes, CUmemoryPool pool,
                                 CUstream handle) {
  ENTER_IN_CONTEXT_FOR_STREAM(handle);
  return allocate(address, size_bytes, pool, stream->context);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  ENTER_IN_CONTEXT_FOR_STREAM(handle);
  if (address == 0) return CUDA_SUCCESS;
  const Range* range = driver().memory.range_at(address);
  if (range == nullptr || range->begin != address || range->origin != Range::Origin::kAlloc) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (const auto& pool : pools().all.all()) pool->blocks.erase(address);
  stream->submit(call.lock(), {[address] {
                   const Lock lock(driver().mutex);
                   driver().memory.remove(address);
                   return CUDA_SUCCESS;
                 }});
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give(pool, pools().default_of(device));
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  return give(pool, pools().current_of(device));
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
  ENTER_FOR_POOL(handle);
  if (pool->device != device) return CUDA_ERROR_INVALID_VALUE;
  pools().chosen[device] = handle;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (pool == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  ENTER_FOR_DEVICE(properties->location.id);
  const Pool made{properties->location.id, properties->maxSize};
  return give(pool, pools().all.add(std::make_shared<Pool>(made)));
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  ENTER_FOR_POOL(handle);
  if (handle == pools().default_of(pool->device)) return CUDA_ERROR_INVALID_VALUE;
  if (handle == pools().current_of(pool->device)) pools().chosen.erase(pool->device);
  pools().all.remove(pool.get());
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t /*kept_bytes*/) {
  ENTER_FOR_POOL(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  ENTER_FOR_POOL(handle);
  if (is_reuse_policy(attribute)) {
    return give(static_cast<int*>(value), pool->reuse.try_emplace(attribute, 1).first->second);
  }
  auto* bytes = static_cast<cuuint64_t*>(value);
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return give(bytes, pool->release_threshold_bytes);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return give(bytes, pool->used_bytes());
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return give(bytes, pool->high_bytes);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  ENTER_FOR_POOL(handle);
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const bool is_high =
      attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  if (is_reuse_policy(attribute)) {
    pool->reuse[attribute] = *static_cast<int*>(value);
  } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    pool->release_threshold_bytes = *static_cast<cuuint64_t*>(value);
  } else if (is_high && *static_cast<cuuint64_t*>(value) == 0) {
    pool->high_bytes = pool->used_bytes();
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}
