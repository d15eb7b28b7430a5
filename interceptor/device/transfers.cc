#include "interceptor/device/transfers.h"

#include <algorithm>
#include <thread>

namespace reprise::interceptor {
namespace {

constexpr int kPatienceFactor = 4;
// A sleep is this much shorter than the wait so far, which bounds what it can add.
constexpr int kSleepFraction = 16;
constexpr Clock::duration kShortestSleep = std::chrono::microseconds(10);
// The kernel may add this much to any sleep.
constexpr Clock::duration kLeastSlack = std::chrono::microseconds(50);

// One that has failed is idle: the wait that follows reports it.
bool is_idle(const Queue& queue) {
  const ScopedContext scope(queue.context);
  return queue.reachable() && driver().cuStreamQuery(queue.stream) != CUDA_ERROR_NOT_READY;
}

}  // namespace

CUresult Transfers::note(const Queue& queue) { return mark_end(marks_, queue); }

CUresult Transfers::note_write(const Queue& queue) {
  return queue.is_default() ? mark_end(default_marks_, queue) : CUDA_SUCCESS;
}

CUresult Transfers::begin_staging(CUstream& stream) {
  const Queue legacy = Queue::current(nullptr, false);
  // An event in the legacy stream comes after the work of every blocking stream.
  if (may_wait_for(&legacy) && !any_running()) REPRISE_TRY_CUDA(mark_end(default_marks_, legacy));
  if (!staging_streams_.contains(legacy.context)) {
    REPRISE_TRY_CUDA(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    staging_streams_.emplace(legacy.context, stream);
  }
  stream = staging_streams_.at(legacy.context);
  return CUDA_SUCCESS;
}

CUresult Transfers::mark_end(std::vector<Mark>& marks, const Queue& queue) {
  const ScopedContext scope(queue.context);
  auto mark = std::ranges::find(marks, queue, &Mark::queue);
  if (mark == marks.end()) {
    mark = std::ranges::find_if(marks, [&](const Mark& spare) {
      return !spare.running && spare.queue.context == queue.context;
    });
  }
  if (mark == marks.end()) {
    CUevent event = nullptr;
    REPRISE_TRY_CUDA(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    mark = marks.insert(mark, {.event = event});
  }
  *mark = {queue, mark->event, true};
  return driver().cuEventRecord(mark->event, queue.stream);
}

bool Transfers::any_running(std::vector<Mark>& marks) {
  bool any = false;
  for (Mark& mark : marks) {
    if (!mark.running) continue;
    const ScopedContext scope(mark.queue.context);
    mark.running = driver().cuEventQuery(mark.event) == CUDA_ERROR_NOT_READY;
    any |= mark.running;
  }
  return any;
}

bool Transfers::may_wait_for(const Queue* queue, Clock::duration slack) {
  if (captures_.any() || issuing_ != 0) return false;
  if (!any_running()) return true;
  if (slack < kLeastSlack) slack = {};
  for (const Deadline start = Clock::now(); any_running() && !(queue && is_idle(*queue));) {
    const Clock::duration waited = Clock::now() - start;
    if (waited >= patience_) {
      patience_ /= kPatienceFactor;
      return false;
    }
    const Clock::duration sleep = std::max(slack, waited / kSleepFraction);
    sleep < kShortestSleep ? std::this_thread::yield() : std::this_thread::sleep_for(sleep);
  }
  return true;
}

void Transfers::release() {
  for (const auto& [context, stream] : std::exchange(staging_streams_, {})) {
    const ScopedContext scope(context);
    driver().cuStreamDestroy(stream);
  }
  for (const Mark& mark : std::exchange(default_marks_, {})) marks_.push_back(mark);
  for (const Mark& mark : std::exchange(marks_, {})) {
    const ScopedContext scope(mark.queue.context);
    driver().cuEventDestroy(mark.event);
  }
  patience_ = std::clamp<Clock::duration>(patience_ * kPatienceFactor,
                                          std::chrono::milliseconds(10), kMostPatience);
}

}  // namespace reprise::interceptor
