#include "interceptor/device/pools.h"

namespace reprise::interceptor {
namespace {

// Beyond these, an allocation that finds no spare block of its size waits for the device.
constexpr uint64_t kMostSpareBytes = 256 * kMiB;
constexpr size_t kMostSpares = 256;

}  // namespace

void Pools::add(CUmemoryPool handle, const Pool& pool) {
  pools_.try_emplace(handle, std::make_shared<Pool>(pool));
}

Pools::Pool* Pools::find(CUmemoryPool handle) {
  const auto found = pools_.find(handle);
  return found == pools_.end() ? nullptr : found->second.get();
}

CUresult Pools::allocate(CUdeviceptr& address, size_t size_bytes, CUmemoryPool handle,
                         uint64_t stream_id) {
  const std::shared_ptr<Pool>& pool = pools_.at(handle);
  address = 0;
  if (size_bytes == 0) return CUDA_SUCCESS;
  if (pool->most_bytes != 0 && size_bytes > pool->most_bytes - pool->used_bytes) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (const auto spare = spares_.extract({stream_id, current_context(), size_bytes})) {
    address = spare.mapped();
    spare_bytes_ -= size_bytes;
    allocations_.note_use(address, true);
  } else {
    REPRISE_TRY_CUDA(trim_excess());
    REPRISE_TRY_CUDA(allocate_apart(address, size_bytes));
  }
  blocks_[address] = {pool, size_bytes};
  pool->used_bytes += size_bytes;
  pool->high_bytes = std::max(pool->high_bytes, pool->used_bytes);
  return CUDA_SUCCESS;
}

CUresult Pools::allocate_apart(CUdeviceptr& address, size_t size_bytes) {
  const CUresult result = allocations_.allocate(address, size_bytes);
  if (result != CUDA_ERROR_OUT_OF_MEMORY || spares_.empty()) return result;
  REPRISE_TRY_CUDA(trim());
  return allocations_.allocate(address, size_bytes);
}

bool Pools::is_live(CUdeviceptr address) const {
  const auto block = blocks_.find(address);
  if (block != blocks_.end()) return block->second.pool != nullptr;
  return allocations_.context_of(address) != nullptr;
}

CUresult Pools::free_after(CUdeviceptr address, uint64_t stream_id) {
  if (!is_live(address)) return CUDA_ERROR_INVALID_VALUE;
  const uint64_t size_bytes = allocations_.map().find(DeviceAddress{address})->size_bytes();
  Block& block = blocks_[address];
  if (block.pool) block.pool->used_bytes -= size_bytes;
  block = {nullptr, size_bytes};
  spares_.emplace(std::tuple(stream_id, allocations_.context_of(address), size_bytes), address);
  spare_bytes_ += size_bytes;
  allocations_.note_use(address, false);
  return CUDA_SUCCESS;
}

CUresult Pools::free(CUdeviceptr address) {
  // Nothing changes before the drain, so that the call can be repeated after a fault.
  const bool waits = transfers_.may_wait_for(nullptr);
  if (waits) REPRISE_TRY_CUDA(work_.drain());
  REPRISE_TRY_CUDA(free_after(address, kNoStream));
  return waits ? release_spares() : CUDA_SUCCESS;
}

CUresult Pools::trim() {
  if (spares_.empty() || !transfers_.may_wait_for(nullptr)) return CUDA_SUCCESS;
  REPRISE_TRY_CUDA(work_.drain());
  return release_spares();
}

CUresult Pools::trim_excess() {
  return spare_bytes_ > kMostSpareBytes || spares_.size() > kMostSpares ? trim() : CUDA_SUCCESS;
}

CUresult Pools::release_spares() {
  for (auto spare = spares_.begin(); spare != spares_.end(); spare = spares_.erase(spare)) {
    const auto& [stream_id, context, size_bytes] = spare->first;
    const CUdeviceptr address = spare->second;
    const ScopedContext scope(context);
    work_.before_overwrite(range_of(address, size_bytes));
    REPRISE_TRY_CUDA(allocations_.free(address));
    blocks_.erase(address);
    spare_bytes_ -= size_bytes;
  }
  return CUDA_SUCCESS;
}

void Pools::forget_lost() {
  const auto lost = [&](CUdeviceptr start) { return allocations_.context_of(start) == nullptr; };
  for (const auto& [address, block] : blocks_) {
    if (lost(address)) (block.pool ? block.pool->used_bytes : spare_bytes_) -= block.size_bytes;
  }
  std::erase_if(blocks_, [&](const auto& block) { return lost(block.first); });
  std::erase_if(spares_, [&](const auto& spare) { return lost(spare.second); });
}

}  // namespace reprise::interceptor
