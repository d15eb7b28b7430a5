#include "interceptor/device/graph_memory.h"

#include <algorithm>

#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

constexpr char kRemedy[] = "allocate and free that block outside the graph";

std::optional<uint64_t> id_of_capture(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  const CUresult result = REPRISE_CUDA(cuStreamGetCaptureInfo)(stream, &status, &id, nullptr,
                                                               nullptr, nullptr, nullptr);
  if (result != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return std::nullopt;
  return id;
}

}  // namespace

CUresult GraphMemory::allocate(CUdeviceptr& address, size_t size_bytes, const Queue& queue) {
  const std::optional<uint64_t> capture = id_of_capture(queue.stream);
  if (!capture) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  address = 0;
  if (size_bytes == 0) return CUDA_SUCCESS;
  Blocks& blocks = open_[*capture];
  for (Block& block : blocks) {
    if (!block.freed || block.freed_on != queue || block.size_bytes != size_bytes ||
        allocations_.context_of(block.address) != current_context()) {
      continue;
    }
    block.freed = false;
    address = block.address;
    return CUDA_SUCCESS;
  }
  REPRISE_TRY_CUDA(pools_.allocate_apart(address, size_bytes));
  blocks.push_back({address, size_bytes});
  return CUDA_SUCCESS;
}

CUresult GraphMemory::free(CUdeviceptr address, const Queue& queue) {
  const std::optional<uint64_t> capture = id_of_capture(queue.stream);
  if (!capture) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  Blocks& blocks = open_[*capture];
  const auto block = std::ranges::find(blocks, address, &Block::address);
  if (block == blocks.end()) {
    refuse("cuMemFreeAsync in a stream capture of a block from outside it", kRemedy);
  }
  if (std::exchange(block->freed, true)) return CUDA_ERROR_INVALID_VALUE;
  block->freed_on = queue;
  return CUDA_SUCCESS;
}

void GraphMemory::forget(CUstream stream) {
  for (auto& [capture, blocks] : open_) {
    for (Block& block : blocks) {
      if (block.freed_on.stream == stream) block.freed_on = {};
    }
  }
}

std::optional<uint64_t> GraphMemory::capture_of(CUstream stream) const {
  const std::optional<uint64_t> capture = open_.empty() ? std::nullopt : id_of_capture(stream);
  return capture && open_.contains(*capture) ? capture : std::nullopt;
}

void GraphMemory::end_capture(uint64_t capture, CUgraph graph) {
  Blocks blocks = std::move(open_.extract(capture).mapped());
  if (!std::ranges::all_of(blocks, &Block::freed)) {
    refuse("cuMemAllocAsync in a stream capture that does not free the block", kRemedy);
  }
  held_[graph] = std::make_shared<Blocks>(std::move(blocks));
}

void GraphMemory::drop_captures() {
  for (const auto& [capture, blocks] : std::exchange(open_, {})) give_back(blocks);
}

void GraphMemory::instantiate(CUgraphExec instance, CUgraph graph) {
  drop(instance);
  const auto held = held_.find(graph);
  if (held == held_.end()) return;
  // Two could run at once, in the same blocks. CUDA allows only one too.
  if (held->second.use_count() > 1) {
    refuse("a second instance of a graph that calls cuMemAllocAsync", "capture it once for each");
  }
  held_[instance] = held->second;
}

void GraphMemory::drop(const void* holder) {
  const auto held = held_.extract(holder);
  if (held && held.mapped().use_count() == 1) give_back(*held.mapped());
}

// A launch may still be running, so they are only made spare.
void GraphMemory::give_back(const Blocks& blocks) {
  for (const Block& block : blocks) (void)pools_.free_after(block.address, Pools::kNoStream);
}

void GraphMemory::forget_lost() {
  const auto lost = [&](const Block& block) {
    return allocations_.context_of(block.address) == nullptr;
  };
  for (auto& [capture, blocks] : open_) std::erase_if(blocks, lost);
  for (auto& [holder, blocks] : held_) std::erase_if(*blocks, lost);
  std::erase_if(held_, [](const auto& held) { return held.second->empty(); });
}

}  // namespace reprise::interceptor
