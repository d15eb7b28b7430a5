#include "interceptor/device/replay_log.h"

#include <algorithm>

namespace reprise::interceptor {
namespace {

constexpr uint64_t kLeastSpaceBytes = 4 * kMiB;

CUresult enqueue(const CopyOperation& copy, std::span<std::byte>, CUstream stream) {
  return driver().cuMemcpyDtoDAsync(copy.to, copy.from, copy.size_bytes, stream);
}

CUresult enqueue(const FillOperation& fill, std::span<std::byte>, CUstream stream) {
  switch (fill.element_bytes) {
    case 1:
      return driver().cuMemsetD8Async(fill.to, fill.value, fill.count, stream);
    case 2:
      return driver().cuMemsetD16Async(fill.to, fill.value, fill.count, stream);
    default:
      return driver().cuMemsetD32Async(fill.to, fill.value, fill.count, stream);
  }
}

CUresult enqueue(const LaunchOperation& launch, std::span<std::byte> arguments, CUstream stream) {
  size_t size_bytes = arguments.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &size_bytes, CU_LAUNCH_PARAM_END};
  const auto& [grid, block] = launch.shape;
  return driver().cuLaunchKernel(launch.function, grid[0], grid[1], grid[2], block[0], block[1],
                                 block[2], launch.shared_bytes, stream, nullptr,
                                 arguments.empty() ? nullptr : extra.data());
}

}  // namespace

uint64_t ReplayLog::reserved_bytes(CUcontext context) const {
  const auto space = spaces_.find(context);
  return space == spaces_.end() ? 0 : space->second.size_bytes;
}

bool ReplayLog::has_room(CUcontext context, uint64_t copy_bytes) const {
  return copy_bytes == 0 || used_bytes_ + copy_bytes <= reserved_bytes(context);
}

bool ReplayLog::make_room(CUcontext context, uint64_t copy_bytes, uint64_t budget_bytes) {
  REPRISE_CHECK(entries_.empty());
  Space& space = spaces_[context];
  const uint64_t wanted =
      std::min(budget_bytes, std::max({kLeastSpaceBytes, 2 * space.size_bytes, copy_bytes}));
  if (space.size_bytes < wanted) {
    if (space.start != 0) driver().cuMemFree(space.start);
    space = {};
    if (driver().cuMemAlloc(&space.start, wanted) == CUDA_SUCCESS) space.size_bytes = wanted;
  }
  return copy_bytes <= space.size_bytes;
}

void ReplayLog::free_space() {
  REPRISE_CHECK(entries_.empty());
  for (const auto& [context, space] : spaces_) {
    const ScopedContext scope(context);
    if (space.size_bytes != 0) driver().cuMemFree(space.start);
  }
  spaces_.clear();
}

CUresult ReplayLog::append(const Queue& queue, const Operation& operation,
                           std::span<const DeviceRange> copy_aside, Issue issue) {
  const size_t copies_before = put_back_.size();
  uint64_t used_bytes = used_bytes_;
  const auto enqueue_all = [&] {
    for (const DeviceRange& range : copy_aside) {
      const CUdeviceptr aside = spaces_.at(queue.context).start + used_bytes;
      REPRISE_TRY_CUDA(
          driver().cuMemcpyDtoDAsync(aside, raw(range.begin), range.size_bytes(), queue.stream));
      put_back_.push_back({raw(range.begin), aside, range.size_bytes()});
      used_bytes += range.size_bytes();
    }
    return issue();
  };
  if (const CUresult result = enqueue_all(); result != CUDA_SUCCESS) {
    put_back_.resize(copies_before);
    return result;
  }
  used_bytes_ = used_bytes;
  entries_.push_back({operation.what, arguments_.size(), operation.arguments.size()});
  arguments_.insert(arguments_.end(), operation.arguments.begin(), operation.arguments.end());
  return CUDA_SUCCESS;
}

CUresult ReplayLog::replay(const Queue& queue) {
  const ScopedContext scope(queue.context);
  CUstream stream = queue.reachable() ? queue.stream : CU_STREAM_LEGACY;
  for (auto copy = put_back_.rbegin(); copy != put_back_.rend(); ++copy) {
    REPRISE_TRY_CUDA(enqueue(*copy, {}, stream));
  }
  for (const Entry& entry : entries_) {
    const auto arguments =
        std::span(arguments_).subspan(entry.arguments_offset, entry.arguments_bytes);
    REPRISE_TRY_CUDA(
        std::visit([&](const auto& what) { return enqueue(what, arguments, stream); }, entry.what));
  }
  return CUDA_SUCCESS;
}

void ReplayLog::clear() {
  used_bytes_ = 0;
  put_back_.clear();
  entries_.clear();
  arguments_.clear();
}

}  // namespace reprise::interceptor
