// A thread that does slow work in the order given, so that the event loop never waits for a disk.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/fd.h"

namespace reprise::coordinator {

class Worker {
 public:
  using Task = std::function<void()>;

  Worker();
  // Finishes every task first.
  ~Worker();

  void run(Task task);
  [[nodiscard]] bool wait_idle(Deadline deadline);

  // From any thread: leaves `task` for the event loop, and makes replies_fd(), an eventfd,
  // readable.
  void reply(Task task);
  [[nodiscard]] int replies_fd() const { return replies_event_.get(); }
  void run_replies();

 private:
  void work();

  Fd replies_event_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;  // The first stays until it is done.
  std::deque<Task> replies_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace reprise::coordinator
