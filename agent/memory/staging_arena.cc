#include "agent/memory/staging_arena.h"

#include <algorithm>

#include "common/device/kernels.h"

namespace reprise {
namespace {

constexpr size_t kBlockBytes = 4 * kChunkBytes;
constexpr size_t kAlignment = 256;

}  // namespace

StagingArena::StagingArena(const Device& device, uint64_t limit_bytes)
    : device_(device), most_blocks_(std::max<uint64_t>(limit_bytes / kBlockBytes, 1)) {}

Result<bool> StagingArena::add_block(size_t most) {
  const std::lock_guard turn(pinning_);
  if (blocks_ >= std::min(most, most_blocks_)) return false;
  Result<PinnedBytes> block = pin(device_, kBlockBytes);
  if (!block && blocks_ == 0) return block.error();
  if (!block) {
    most_blocks_ = blocks_;
    return false;
  }
  ++blocks_;
  const std::lock_guard lock(mutex_);
  idle_.push_back(block.take());
  return true;
}

void StagingArena::prepare(uint64_t size_bytes) {
  preparer_ = std::jthread([this, most = size_bytes / kBlockBytes](const std::stop_token& stop) {
    // A save meets any error again, and reports it.
    for (Result<bool> added = true; added && *added && !stop.stop_requested();) {
      added = add_block(most);
    }
  });
}

Result<std::byte*> StagingArena::take(size_t size_bytes) {
  REPRISE_CHECK(size_bytes <= kChunkBytes);
  if (std::byte* space = take_from_pinned(size_bytes)) return space;
  REPRISE_TRY(add_block(SIZE_MAX));
  return take_from_pinned(size_bytes);
}

std::byte* StagingArena::take_from_pinned(size_t size_bytes) {
  const std::lock_guard lock(mutex_);
  if (busy_.empty() || busy_.back().used_bytes + size_bytes > kBlockBytes) {
    if (idle_.empty()) return nullptr;
    busy_.push_back({.bytes = std::move(idle_.back())});
    idle_.pop_back();
  }
  Block& block = busy_.back();
  std::byte* space = block.bytes.get() + block.used_bytes;
  block.used_bytes += round_up(size_bytes, kAlignment);
  ++block.spaces;
  return space;
}

void StagingArena::retire_oldest_block() {
  idle_.push_back(std::move(busy_.front().bytes));
  busy_.pop_front();
}

void StagingArena::give_back_oldest() {
  const std::lock_guard lock(mutex_);
  REPRISE_CHECK(!busy_.empty());
  if (--busy_.front().spaces == 0) retire_oldest_block();
}

void StagingArena::give_back_all() {
  const std::lock_guard lock(mutex_);
  while (!busy_.empty()) retire_oldest_block();
}

}  // namespace reprise
