// What is needed to run the open region again: its operations, and the bytes copied aside.
#pragma once

#include <map>
#include <vector>

#include "interceptor/device/operation_log.h"
#include "interceptor/device/queue.h"

namespace reprise::interceptor {

class ReplayLog {
 public:
  [[nodiscard]] bool has_room(CUcontext context, uint64_t copy_bytes) const;
  // Only while the log is empty, with `context` current. Takes at most `budget_bytes`.
  [[nodiscard]] bool make_room(CUcontext context, uint64_t copy_bytes, uint64_t budget_bytes);
  // The device memory that is held for copies in `context`.
  [[nodiscard]] uint64_t reserved_bytes(CUcontext context) const;
  void free_space();

  // Enqueues the copies for the next operation. They count only once that is appended.
  CUresult copy_aside(const Queue& queue, std::span<const DeviceRange> ranges);
  [[nodiscard]] bool has_staged_copies() const { return !staged_.empty(); }
  void append(const Operation& operation);
  // Puts the copies back and enqueues every operation again, all on this one queue: issue order is
  // one that every event allows. All of the region's queues must be idle.
  CUresult replay(const Queue& queue);
  [[nodiscard]] bool holds(const void* graph_instance) const;
  // Also keeps what it held, for reopen(), until the next clear() or copy.
  void clear();
  void reopen();

 private:
  struct Space {
    CUdeviceptr start = 0;
    uint64_t size_bytes = 0;
  };
  struct Contents {
    std::vector<CopyOperation> put_back;
    OperationLog operations;
  };

  std::map<CUcontext, Space> spaces_;
  uint64_t used_bytes_ = 0;
  std::vector<CopyOperation> staged_;  // For the next operation.
  Contents open_;
  Contents closed_;
};

}  // namespace reprise::interceptor
