#include "interceptor/profile/device_timer.h"

#include <algorithm>
#include <cmath>

namespace reprise::interceptor {
namespace {

constexpr size_t kMostPending = 8192;
constexpr size_t kCollectEvery = 64;
constexpr size_t kMostTracks = 1024;
// About what an event keeps a GPU from its next kernel.
constexpr int64_t kEventNanoseconds = 2000;
// The driver gives a float of milliseconds, which beyond this is coarser than a microsecond.
constexpr int64_t kOldestOriginNanoseconds = 4'000'000'000;

std::optional<int64_t> between(CUevent first, CUevent last) {
  float milliseconds = 0;
  if (REPRISE_CUDA(cuEventElapsedTime)(&milliseconds, first, last) != CUDA_SUCCESS)
    return std::nullopt;
  return std::llround(milliseconds * 1e6);
}

}  // namespace

uint16_t DeviceTimer::track_of(const Queue& queue) {
  if (tracks_.size() == kMostTracks) tracks_.clear();
  auto known = std::ranges::find(tracks_, queue);
  if (known == tracks_.end()) known = tracks_.insert(known, queue);
  return known - tracks_.begin() + 1;
}

CUevent DeviceTimer::record(const Queue& queue) {
  const ScopedContext scope(queue.context);
  std::vector<CUevent>& spares = contexts_[queue.context].spares;
  if (CUevent made = nullptr; spares.empty()) {
    if (driver().cuEventCreate(&made, CU_EVENT_DEFAULT) != CUDA_SUCCESS) return nullptr;
    spares.push_back(made);
  }
  CUevent event = spares.back();
  if (driver().cuEventRecord(event, queue.stream) != CUDA_SUCCESS) return nullptr;
  spares.pop_back();
  return event;
}

DeviceTimer::Mark DeviceTimer::begin(const Queue& queue, const msg::Span& span,
                                     std::string_view name) {
  if (queue.context == nullptr || captures_.any()) return 0;
  if ((first_mark_ + pending_.size()) % kCollectEvery == 0) collect();
  if (pending_.size() == kMostPending) return 0;
  Pending& work = pending_.emplace_back(queue, span, std::string(name));
  work.span.track = track_of(queue);
  work.span.begin = unix_nanoseconds();
  work.first = record(queue);
  recorder::charge(unix_nanoseconds() - work.span.begin + kEventNanoseconds);
  return first_mark_ + pending_.size() - 1;
}

void DeviceTimer::end(Mark mark, bool issued) {
  if (mark < first_mark_) return;
  Pending& work = pending_[mark - first_mark_];
  work.span.end = unix_nanoseconds();
  if (issued && work.first != nullptr && !captures_.any()) work.last = record(work.queue);
  work.state = work.last != nullptr ? Pending::kIssued : Pending::kLost;
  recorder::charge(unix_nanoseconds() - work.span.end + kEventNanoseconds);
}

// No event happens before it was recorded, and one on an idle stream happens at once. So the
// earliest time for the origin that all events allow is within microseconds of the true one.
bool DeviceTimer::measure(Pending& work, int64_t now) {
  Context& context = contexts_[work.queue.context];
  const ScopedContext scope(work.queue.context);
  const std::optional<int64_t> length = between(work.first, work.last);
  if (!length) return false;
  if (context.origin == nullptr) context = {std::move(context.spares), work.first, 0};
  const std::optional<int64_t> begin = between(context.origin, work.first);
  if (!begin) return false;
  const int64_t end = *begin + *length;
  const int64_t earliest = std::max(work.span.begin - *begin, work.span.end - end);
  // The device's clock may run ahead of the host's.
  context.origin_time = std::max(earliest, std::min(context.origin_time, now - end));
  work.span.begin = *begin;
  work.span.end = end;
  return true;
}

void DeviceTimer::collect() {
  if (pending_.empty() || captures_.any()) return;
  const int64_t start = unix_nanoseconds();
  size_t ended = 0;
  for (; ended < pending_.size() && pending_[ended].state != Pending::kOpen; ++ended) {
    Pending& work = pending_[ended];
    if (work.state == Pending::kLost) continue;
    const ScopedContext scope(work.queue.context);
    const CUresult result = driver().cuEventQuery(work.last);
    if (result == CUDA_ERROR_NOT_READY) break;
    if (result != CUDA_SUCCESS || !measure(work, unix_nanoseconds())) work.state = Pending::kLost;
  }
  for (size_t index = 0; index < ended; ++index) {
    Pending& work = pending_[index];
    if (work.state == Pending::kLost) continue;
    const int64_t origin_time = contexts_[work.queue.context].origin_time;
    work.span.begin += origin_time;
    work.span.end += origin_time;
    recorder::add(work.span, work.name);
  }
  for (first_mark_ += ended; ended > 0; --ended) {
    recycle(pending_.front());
    pending_.pop_front();
  }
  recorder::charge(unix_nanoseconds() - start);
}

void DeviceTimer::recycle(const Pending& work) {
  Context& context = contexts_[work.queue.context];
  if (work.state == Pending::kIssued && work.first != context.origin &&
      work.span.begin - context.origin_time > kOldestOriginNanoseconds) {
    context.spares.push_back(std::exchange(context.origin, work.first));
    context.origin_time = work.span.begin;
  }
  for (CUevent event : {work.first, work.last}) {
    if (event != nullptr && event != context.origin) context.spares.push_back(event);
  }
}

void DeviceTimer::release() {
  first_mark_ += pending_.size();
  for (Pending& work : std::exchange(pending_, {})) {
    work.state = Pending::kLost;
    recycle(work);
  }
  for (auto& [handle, context] : std::exchange(contexts_, {})) {
    const ScopedContext scope(handle);
    if (context.origin != nullptr) driver().cuEventDestroy(context.origin);
    for (CUevent event : context.spares) driver().cuEventDestroy(event);
  }
}

}  // namespace reprise::interceptor
