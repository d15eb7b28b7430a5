#include "cpu_device/driver/stream.h"

#include <csignal>
#include <thread>

#include "cpu_device/driver/capture.h"
#include "cpu_device/driver/flawed.h"
#include "cpu_device/driver/state.h"

namespace reprise::cpu {
namespace {

constexpr uint64_t kQueueDepth = 1024;

thread_local bool is_worker = false;

}  // namespace

bool Marker::reached() const { return stream->completed_ >= count; }

bool Marker::wait(Lock& lock, std::optional<Deadline> deadline) const {
  while (!reached()) {
    stream->wake_at_ = std::min(stream->wake_at_, count);
    if (!deadline) {
      stream->progress_.wait(lock);
    } else if (stream->progress_.wait_until(lock, *deadline) == std::cv_status::timeout) {
      return reached();
    }
  }
  return true;
}

std::shared_ptr<Stream> Stream::create(Context& context, unsigned flags, int priority) {
  return context.streams.emplace_back(std::make_shared<Stream>(context, flags, priority));
}

bool Stream::on_worker_thread() { return is_worker; }

Stream::Stream(Context& context, unsigned flags, int priority)
    : context(context), flags(flags), priority(priority), id(driver().next_id++) {}

std::vector<Marker> Stream::implicit_predecessors() const {
  std::vector<Marker> markers;
  if ((flags & CU_STREAM_NON_BLOCKING) != 0) return markers;
  const auto follow = [&](Stream& other) {
    const bool blocking = (other.flags & CU_STREAM_NON_BLOCKING) == 0;
    if (&other != this && blocking && other.completed_ < other.submitted_) {
      markers.push_back(other.tail());
    }
  };
  if (this == context.legacy_stream.get()) {
    for (const auto& other : context.streams) follow(*other);
  } else if (context.legacy_stream) {
    follow(*context.legacy_stream);
  }
  return markers;
}

Marker Stream::submit(Lock& lock, Operation operation) {
  if (capture_operation(*this, operation)) return tail();
  if (queue_.size() >= kQueueDepth) {
    Marker{shared_from_this(), submitted_ - kQueueDepth / 2}.wait(lock);
  }
  for (Marker& marker : implicit_predecessors()) operation.after.push_back(std::move(marker));
  queue_.push_back(std::move(operation));
  ++submitted_;
  if (!has_worker_) start_worker();
  has_work_.notify_one();
  return tail();
}

void Stream::retire() {
  retired_ = true;
  has_work_.notify_one();
  if (!has_worker_) std::erase(context.streams, shared_from_this());
}

void Stream::start_worker() {
  // The application's signal handlers must run on its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([self = shared_from_this()] { self->run_worker(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  has_worker_ = true;
}

void Stream::run_worker() {
  is_worker = true;
  Lock lock(driver().mutex);
  while (true) {
    has_work_.wait(lock, [&] { return retired_ || !queue_.empty(); });
    if (queue_.empty()) break;
    run_next(lock);
  }
  has_worker_ = false;
  retire();
}

void Stream::run_next(Lock& lock) {
  Operation operation = std::move(queue_.front());
  queue_.pop_front();
  for (const Marker& marker : operation.after) marker.wait(lock);

  lock.unlock();
  const bool runs = operation.work && (operation.runs_after_fault || !driver().faulted);
  const CUresult result = runs ? operation.work() : CUDA_SUCCESS;
  operation = {};  // What it holds must be gone before anyone sees it finished.
  lock.lock();

  if (result != CUDA_SUCCESS && !driver().faulted) {
    driver().sticky_error = result;
    driver().faulted = true;
    flawed::after_fault();
  }
  if (++completed_ >= wake_at_) {
    wake_at_ = UINT64_MAX;
    progress_.notify_all();
  }
}

}  // namespace reprise::cpu
