#include "interceptor/profile/profiler.h"

#include <algorithm>

#include "interceptor/profile/cupti.h"

namespace reprise::interceptor {
namespace {

using msg::ProfileMode;
using recorder::Level;

constexpr uint32_t kLaunchesBetweenPolls = 16;

Level level_of(ProfileMode mode) {
  if (mode == ProfileMode::kJob) return Level::kJob;
  if (mode == ProfileMode::kRanges) return Level::kRanges;
  return mode == ProfileMode::kCalls ? Level::kCalls : Level::kKernels;
}

int64_t bytes_in(const std::vector<Box>& boxes) {
  uint64_t bytes = 0;
  for (const Box& box : boxes) bytes += box.run_bytes * box.rows;
  return static_cast<int64_t>(bytes);
}

}  // namespace

void start_recording(const Attachment& attachment) {
  const ProfileMode mode = attachment.settings().profile;
  if (mode == ProfileMode::kOff) return;  // Nobody would empty the ring.
  recorder::attach(attachment.ring(), level_of(mode), mode != ProfileMode::kSampled);
}

uint64_t record_phase(std::string_view name, int64_t begin) {
  const int64_t end = std::max(begin, unix_nanoseconds());
  recorder::add({.begin = begin, .end = end, .kind = msg::SpanKind::kPhase}, name);
  return end - begin;
}

bool Profiler::follow_window() {
  if (attachment_.ring().launches_left == 0) {
    listed_ = false;
    if (launches_after_window_++ % kLaunchesBetweenPolls == 0) collect();
    if (timer_.idle()) recorder::close_window();
    return false;
  }
  if (!recorder::wants(Level::kJob)) recorder::begin_window();
  if (!std::exchange(listed_, true)) {
    for (const AllocationMap::Entry& entry : allocations_.entries())
      note_effect(attachment_, msg::EffectKind::kAllocate, entry.allocation);
  }
  return true;
}

bool Profiler::uses_cupti() {
  if (!cupti_) {
    cupti_ = attachment_.settings().cupti && cupti::start();
    attachment_.ring().cupti = *cupti_;
  }
  return *cupti_;
}

Profiler::Launch Profiler::describe(std::string_view name, const LaunchShape& shape) const {
  return {{.begin = unix_nanoseconds(),
           .correlation = recorder::wants(Level::kKernels) ? recorder::new_correlation() : 0,
           .number = attachment_.block().launches(),
           .bytes = -1,
           .operations = -1,
           .shape = static_cast<uint32_t>(name_id(text_of(std::as_bytes(std::span(&shape, 1))))),
           .track = recorder::this_thread(),
           .kind = msg::SpanKind::kLaunch},
          name};
}

CUresult Profiler::time_kernel(const Launch& launch, const Queue& queue, Issue issue) {
  if (uses_cupti()) {
    cupti::push(launch.span.correlation, timer_.track_of(queue));
    const CUresult result = issue();
    cupti::pop();
    return result;
  }
  const DeviceTimer::Mark mark = timer_.begin(
      queue, {.correlation = launch.span.correlation, .kind = msg::SpanKind::kKernel}, launch.name);
  const CUresult result = issue();
  timer_.end(mark, result == CUDA_SUCCESS);
  return result;
}

void Profiler::end_launch(Launch& launch, const Judgement& judgement,
                          FunctionRef<double()> operations,
                          FunctionRef<void(std::vector<DeviceRange>&)> reach) {
  msg::Span& span = launch.span;
  const Footprint& footprint = judgement.footprint;
  span.end = unix_nanoseconds();
  span.verdict = static_cast<uint8_t>(judgement.verdict);
  if (span.correlation != 0) {
    if (footprint.bounded)
      span.bytes = bytes_in(footprint.may_read_first) + bytes_in(footprint.may_write);
    span.operations = operations();
    recorder::charge(unix_nanoseconds() - span.end);
  }
  if (follows_memory(attachment_)) {
    const auto note = [&](DeviceRange range) {
      recorder::add({span.number + 1, raw(range.begin), range.size_bytes()});
    };
    std::vector<DeviceRange> reached;
    footprint.bounded ? footprint.for_each_written_hull(note) : reach(reached);
    std::ranges::for_each(reached, note);
  }
  recorder::add(span, launch.name);
  recorder::count_launch();
}

DeviceTimer::Mark Profiler::begin_work(const Queue& queue, msg::Span span, std::string_view name) {
  if (!recorder::wants(Level::kKernels)) return 0;
  CallSpan* call = CallSpan::current();
  if (call != nullptr) span.correlation = call->correlation();
  if (call != nullptr && name.empty()) {
    name = call->name();
    span.bytes = call->bytes();
  }
  return name.empty() ? 0 : timer_.begin(queue, span, name);
}

void Profiler::flush() {
  collect();
  if (cupti_.value_or(false)) cupti::flush();
}

void Profiler::release() {
  flush();
  timer_.release();
  listed_ = false;
}

}  // namespace reprise::interceptor
