#include "interceptor/device/lanes.h"

#include <algorithm>

namespace reprise::interceptor {

bool Lanes::describe(Lane& lane) const {
  const Queue& queue = lane.queue;
  if (queue.context != lanes_.front().queue.context) return false;
  lane.blocking = true;
  if (queue.is_default()) return true;
  CUcontext context = nullptr;
  unsigned flags = 0;
  if (REPRISE_CUDA(cuStreamGetCtx)(queue.stream, &context) != CUDA_SUCCESS ||
      REPRISE_CUDA(cuStreamGetFlags)(queue.stream, &flags) != CUDA_SUCCESS) {
    return false;
  }
  lane.blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  return context == queue.context;
}

std::optional<size_t> Lanes::enter(const Queue& queue) {
  const size_t own = std::ranges::find(lanes_, queue, &Lane::queue) - lanes_.begin();
  if (own == lanes_.size()) {
    Lane lane{queue};
    // A region on one stream asks the driver nothing.
    if (own == StreamOrder::kMostStreams || (own == 1 && !describe(lanes_.front())) ||
        (own > 0 && !describe(lane))) {
      return std::nullopt;
    }
    lanes_.push_back(lane);
    order_.add_stream();
  }
  if (!lanes_[own].blocking) return own;
  for (size_t other = 0; other < lanes_.size(); ++other) {
    if (lanes_[other].blocking &&
        (queue.stream == CU_STREAM_LEGACY || lanes_[other].queue.stream == CU_STREAM_LEGACY)) {
      order_.wait(own, order_.end_of(other));
    }
  }
  return own;
}

bool Lanes::admits(const Queue& queue, const Footprint& footprint) {
  const std::optional<size_t> lane = enter(queue);
  return lane && !order_.races(*lane, footprint);
}

void Lanes::add(const Queue& queue, const Footprint& footprint) {
  const std::optional<size_t> lane = enter(queue);
  if (lane) order_.add(*lane, footprint);
  REPRISE_CHECK(lane.has_value());
}

void Lanes::note_record(CUevent event, const Queue& queue) {
  if (lanes_.empty()) return;  // Any earlier record is of a region that has ended.
  const std::optional<size_t> lane = enter(queue);
  records_[event] = lane ? Record{region_, order_.end_of(*lane)} : Record{};
}

void Lanes::note_wait(const Queue& queue, CUevent event) {
  const auto record = records_.find(event);
  if (record == records_.end() || record->second.region != region_) return;
  if (const std::optional<size_t> lane = enter(queue)) order_.wait(*lane, record->second.point);
}

void Lanes::clear() {
  lanes_.clear();
  order_.clear();
  ++region_;
}

}  // namespace reprise::interceptor
