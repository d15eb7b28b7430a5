// The queues that the open region has met, and how CUDA orders them: by events, and through the
// legacy default stream. It tells whether an operation may join the region without a race.
//
// Calls come in the order in which the driver took what they report. Under the device's turn.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/footprint/stream_order.h"
#include "interceptor/device/queue.h"

namespace reprise::interceptor {

class Lanes {
 public:
  // Whether the queue is of the region's context, and all that conflicts with the operation comes
  // before it.
  [[nodiscard]] bool admits(const Queue& queue, const Footprint& footprint);
  // An operation that was admitted, or the first.
  void add(const Queue& queue, const Footprint& footprint);

  void note_record(CUevent event, const Queue& queue);
  void note_wait(const Queue& queue, CUevent event);
  // Its handle may be used again.
  void forget(CUevent event) { records_.erase(event); }
  // The region has ended.
  void clear();

 private:
  struct Lane {
    Queue queue;
    bool blocking = false;  // Whether it takes turns with the legacy stream. Set by describe().
  };
  struct Record {
    uint64_t region = 0;
    StreamOrder::Point point{};
  };

  // The queue's lane, ready for its next action. Empty if it can have none.
  std::optional<size_t> enter(const Queue& queue);
  // False if the stream is not of the first lane's context.
  [[nodiscard]] bool describe(Lane& lane) const;

  StreamOrder order_;
  std::vector<Lane> lanes_;  // By their numbers in `order_`.
  uint64_t region_ = 1;
  std::unordered_map<CUevent, Record> records_;
};

}  // namespace reprise::interceptor
