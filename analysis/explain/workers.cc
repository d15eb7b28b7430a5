#include "analysis/explain/workers.h"

#include <sched.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "analysis/binary/limits.h"

namespace reprise::explain {

void Workers::run(std::string_view what, std::span<const Task> tasks) const {
  uint64_t total_bytes = 0;
  for (const Task& task : tasks) total_bytes += task.code_bytes;
  std::mutex mutex;
  std::condition_variable ended;
  size_t next = 0;
  uint64_t held_bytes = 0;
  uint64_t done_bytes = 0;
  const auto may_go_on = [&] {
    return next == tasks.size() || held_bytes == 0 ||
           held_bytes + tasks[next].held_bytes <= binary::kMaxPtxBytes;
  };
  const auto work = [&] {
    for (std::unique_lock lock(mutex);;) {
      ended.wait(lock, may_go_on);
      if (next == tasks.size()) return;
      const Task& task = tasks[next++];
      held_bytes += task.held_bytes;
      lock.unlock();
      task.run();
      lock.lock();
      held_bytes -= task.held_bytes;
      done_bytes += task.code_bytes;
      if (progress) progress(what, done_bytes, total_bytes);
      ended.notify_all();
    }
  };
  std::vector<std::jthread> others;
  for (size_t count = 1; count < std::min(threads, tasks.size()); ++count) {
    others.emplace_back(work);
  }
  work();
}

size_t usable_cores() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

}  // namespace reprise::explain
