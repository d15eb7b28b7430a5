#include "coordinator/service/worker.h"

#include <sys/eventfd.h>

namespace reprise::coordinator {

Worker::Worker()
    : replies_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), thread_([this] { work(); }) {
  REPRISE_CHECK(replies_event_);
}

Worker::~Worker() {
  run([this] { closing_ = true; });
  thread_.join();
}

void Worker::run(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_all();
}

bool Worker::wait_idle(Deadline deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return tasks_.empty(); });
}

void Worker::reply(Task task) {
  const std::lock_guard lock(mutex_);
  replies_.push_back(std::move(task));
  eventfd_write(replies_event_.get(), 1);
}

void Worker::run_replies() {
  std::unique_lock lock(mutex_);
  const std::deque<Task> replies = std::exchange(replies_, {});
  lock.unlock();
  for (const Task& task : replies) task();
}

void Worker::work() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    changed_.wait(lock, [&] { return !tasks_.empty(); });
    const Task task = std::move(tasks_.front());
    lock.unlock();
    task();
    lock.lock();
    tasks_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace reprise::coordinator
