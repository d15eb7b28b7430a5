// What is needed to run the open region again: its operations, and the bytes copied aside.
#pragma once

#include <map>
#include <variant>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/device/queue.h"

namespace reprise::interceptor {

struct LaunchOperation {
  CUfunction function;
  LaunchShape shape;
  unsigned shared_bytes;
};

struct FillOperation {
  CUdeviceptr to;
  uint32_t value;
  uint32_t element_bytes;
  size_t count;
};

struct CopyOperation {
  CUdeviceptr to;
  CUdeviceptr from;
  size_t size_bytes;
};

struct Operation {
  std::variant<LaunchOperation, FillOperation, CopyOperation> what;
  ByteView arguments;  // Of a launch, packed.
};

class ReplayLog {
 public:
  [[nodiscard]] bool has_room(CUcontext context, uint64_t copy_bytes) const;
  // Only while the log is empty, with `context` current. Takes at most `budget_bytes`.
  [[nodiscard]] bool make_room(CUcontext context, uint64_t copy_bytes, uint64_t budget_bytes);
  // The device memory that is held for copies in `context`.
  [[nodiscard]] uint64_t reserved_bytes(CUcontext context) const;
  void free_space();

  // Enqueues the copies and then `issue`. Logs them only if all of that succeeds.
  CUresult append(const Queue& queue, const Operation& operation,
                  std::span<const DeviceRange> copy_aside, Issue issue);
  // Puts the copies back and enqueues every operation again. The queue must be idle.
  CUresult replay(const Queue& queue);
  void clear();

 private:
  struct Space {
    CUdeviceptr start = 0;
    uint64_t size_bytes = 0;
  };
  struct Entry {
    decltype(Operation::what) what;
    size_t arguments_offset;
    size_t arguments_bytes;
  };

  std::map<CUcontext, Space> spaces_;
  uint64_t used_bytes_ = 0;
  std::vector<CopyOperation> put_back_;
  std::vector<Entry> entries_;
  Bytes arguments_;
};

}  // namespace reprise::interceptor
