#include "interceptor/device/replay_log.h"

#include <algorithm>

namespace reprise::interceptor {
namespace {

constexpr uint64_t kLeastSpaceBytes = 4 * kMiB;

}  // namespace

uint64_t ReplayLog::reserved_bytes(CUcontext context) const {
  const auto space = spaces_.find(context);
  return space == spaces_.end() ? 0 : space->second.size_bytes;
}

bool ReplayLog::has_room(CUcontext context, uint64_t copy_bytes) const {
  return copy_bytes == 0 || used_bytes_ + copy_bytes <= reserved_bytes(context);
}

bool ReplayLog::make_room(CUcontext context, uint64_t copy_bytes, uint64_t budget_bytes) {
  REPRISE_CHECK(open_.operations.empty());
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
  REPRISE_CHECK(open_.operations.empty());
  for (const auto& [context, space] : spaces_) {
    const ScopedContext scope(context);
    if (space.size_bytes != 0) driver().cuMemFree(space.start);
  }
  spaces_.clear();
}

CUresult ReplayLog::copy_aside(const Queue& queue, std::span<const DeviceRange> ranges) {
  staged_.clear();
  uint64_t used_bytes = used_bytes_;
  for (const DeviceRange& range : ranges) {
    const CUdeviceptr aside = spaces_.at(queue.context).start + used_bytes;
    REPRISE_TRY_CUDA(
        driver().cuMemcpyDtoDAsync(aside, raw(range.begin), range.size_bytes(), queue.stream));
    staged_.push_back({raw(range.begin), aside, range.size_bytes()});
    used_bytes += range.size_bytes();
  }
  return CUDA_SUCCESS;
}

void ReplayLog::append(const Operation& operation) {
  for (const CopyOperation& copy : staged_) {
    open_.put_back.push_back(copy);
    used_bytes_ += copy.size_bytes;
  }
  open_.operations.append(operation);
}

CUresult ReplayLog::replay(const Queue& queue) {
  const ScopedContext scope(queue.context);
  CUstream stream = queue.reachable() ? queue.stream : CU_STREAM_LEGACY;
  for (auto copy = open_.put_back.rbegin(); copy != open_.put_back.rend(); ++copy) {
    REPRISE_TRY_CUDA(enqueue({*copy}, stream));
  }
  for (size_t i = 0; i < open_.operations.size(); ++i) {
    REPRISE_TRY_CUDA(enqueue(open_.operations[i], stream));
  }
  return CUDA_SUCCESS;
}

bool ReplayLog::holds(const void* graph_instance) const {
  for (size_t i = 0; i < open_.operations.size(); ++i) {
    const Operation operation = open_.operations[i];
    const auto* graph = std::get_if<GraphOperation>(&operation.what);
    if (graph != nullptr && graph->instance == graph_instance) return true;
  }
  return false;
}

void ReplayLog::clear() {
  used_bytes_ = 0;
  std::swap(open_, closed_);
  open_.put_back.clear();
  open_.operations.clear();
}

void ReplayLog::reopen() {
  REPRISE_CHECK(open_.operations.empty());
  std::swap(open_, closed_);
}

}  // namespace reprise::interceptor
