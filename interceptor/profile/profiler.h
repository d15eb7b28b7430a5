// What the device's operations add to the profile: launches, their time on the device, and what
// they do to memory. Under the device's turn.
#pragma once

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/attachment.h"
#include "interceptor/profile/call_span.h"
#include "interceptor/profile/device_timer.h"

namespace reprise::interceptor {

// For the recorder, with each new attachment. Needs no lock.
void start_recording(const Attachment& attachment);

// Records a part of a checkpoint or recovery that ends now, and gives its length.
uint64_t record_phase(std::string_view name, int64_t begin);

// Whether effects on memory are wanted. Only sampled profiles follow them.
inline bool follows_memory(const Attachment& attachment) {
  return recorder::wants(recorder::Level::kKernels) &&
         attachment.settings().profile == msg::ProfileMode::kSampled;
}

// Of an operation that is not a launch.
inline void note_effect(const Attachment& attachment, msg::EffectKind kind, DeviceRange range) {
  if (!follows_memory(attachment) || range.size_bytes() == 0) return;
  recorder::add({attachment.block().launches(), raw(range.begin), range.size_bytes(), kind});
}

class Profiler {
 public:
  // One that is being recorded.
  struct Launch {
    msg::Span span;
    std::string_view name;
  };

  Profiler(const Attachment& attachment, const AllocationMap& allocations, const Captures& captures)
      : attachment_(attachment), allocations_(allocations), timer_(captures) {}

  // Empty if the launch that comes next is not recorded.
  [[nodiscard]] std::optional<Launch> begin_launch(std::string_view name,
                                                   const LaunchShape& shape) {
    if (!attachment_.ring().open.load(std::memory_order_acquire) || !follow_window())
      return std::nullopt;
    return describe(name, shape);
  }
  CUresult time(const std::optional<Launch>& launch, const Queue& queue, Issue issue) {
    return launch && launch->span.correlation != 0 ? time_kernel(*launch, queue, issue) : issue();
  }
  // Before the launch is counted. `reach` adds what one without a footprint may have written.
  void end_launch(Launch& launch, const Judgement& judgement, FunctionRef<double()> operations,
                  FunctionRef<void(std::vector<DeviceRange>&)> reach);

  // Around issuing the device's work for the call that this thread is in, or work of our own.
  [[nodiscard]] DeviceTimer::Mark begin_work(const Queue& queue, msg::Span span,
                                             std::string_view name = {});
  void end_work(DeviceTimer::Mark mark, bool issued) { timer_.end(mark, issued); }
  template <typename Body>
  CUresult time_copy(const Queue& queue, std::string_view name, Body body) {
    if (!recorder::wants(recorder::Level::kKernels)) return body();
    const DeviceTimer::Mark mark = begin_work(queue, {.kind = msg::SpanKind::kCopy}, name);
    const CUresult result = body();
    end_work(mark, result == CUDA_SUCCESS);
    return result;
  }

  // Records the work that has ended.
  void collect() {
    if (!timer_.idle()) timer_.collect();
  }
  // The same, with what CUPTI holds.
  void flush();
  // Before a snapshot, or the end of a context.
  void release();

 private:
  bool follow_window();
  bool uses_cupti();
  [[nodiscard]] Launch describe(std::string_view name, const LaunchShape& shape) const;
  CUresult time_kernel(const Launch& launch, const Queue& queue, Issue issue);

  const Attachment& attachment_;
  const AllocationMap& allocations_;
  DeviceTimer timer_;
  bool listed_ = false;  // Whether this window has been told of the allocations.
  uint32_t launches_after_window_ = 0;
  std::optional<bool> cupti_;
};

}  // namespace reprise::interceptor
