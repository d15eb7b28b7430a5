// Stream-ordered allocation inside a capture. The driver would make nodes for it, whose memory lies
// outside our slabs. So each block is an ordinary allocation, which lives for as long as the graph
// or its instance. That is the same thing for a block that its own capture frees, and we serve only
// those. Under the device's turn.
#pragma once

#include "interceptor/device/pools.h"

namespace reprise::interceptor {

class GraphMemory {
 public:
  GraphMemory(Allocations& allocations, Pools& pools) : allocations_(allocations), pools_(pools) {}

  // The queue is being captured.
  CUresult allocate(CUdeviceptr& address, size_t size_bytes, const Queue& queue);
  CUresult free(CUdeviceptr address, const Queue& queue);
  // Its handle may be used again.
  void forget(CUstream stream);

  // Empty unless the stream is in a capture that is still valid, and has allocated.
  [[nodiscard]] std::optional<uint64_t> capture_of(CUstream stream) const;
  void end_capture(uint64_t capture, CUgraph graph);
  // No capture is open, so any that are left have failed.
  void drop_captures();

  // The instance now runs that graph.
  void instantiate(CUgraphExec instance, CUgraph graph);
  [[nodiscard]] bool allocates(CUgraph graph) const { return held_.contains(graph); }
  // A graph or an instance has been destroyed.
  void drop(const void* holder);
  // After Allocations has forgotten a context.
  void forget_lost();

 private:
  struct Block {
    CUdeviceptr address;
    size_t size_bytes;
    bool freed = false;
    Queue freed_on;  // Which may have it again.
  };
  using Blocks = std::vector<Block>;

  void give_back(const Blocks& blocks);

  Allocations& allocations_;
  Pools& pools_;
  std::map<uint64_t, Blocks> open_;                      // By capture.
  std::map<const void*, std::shared_ptr<Blocks>> held_;  // By graph, and by instance.
};

}  // namespace reprise::interceptor
