#include "agent/summaries.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "agent/analyst.h"

namespace reprise {
namespace {

bool any_left_running = false;

struct Order {
  uint64_t connection;
  msg::Summarize request;
  Fd image;
};

}  // namespace

// The thread keeps it alive, so that it can be left behind.
struct Summaries::Desk {
  void work() {
    pthread_setname_np(pthread_self(), "analysis");
    Analyst analyst(SummaryCache::of_this_user());
    uint64_t served = 0;
    for (std::unique_lock lock(mutex);;) {
      busy = false;
      changed.wait(lock, [&] { return closed || !orders.empty(); });
      if (closed) return;
      busy = true;
      const Order order = std::move(orders.front());
      orders.pop_front();
      lock.unlock();
      if (std::exchange(served, order.connection) != order.connection) analyst.forget_names();
      Bytes summary = analyst.summarize(order.request, order.image).serialize();
      lock.lock();
      if (order.connection != connection) continue;
      answers.push_back({.request = order.request.request, .data = std::move(summary)});
      eventfd_write(ready.get(), 1);
    }
  }

  void clear_ready() const {
    eventfd_t count = 0;
    eventfd_read(ready.get(), &count);
  }

  const Fd ready{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::thread thread;  // Started by the first request.

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::deque<Order> orders;
  std::deque<msg::Reply> answers;
  uint64_t connection = 0;
  bool busy = false;
  bool closed = false;
};

Summaries::Summaries() : desk_(std::make_shared<Desk>()) { REPRISE_CHECK(desk_->ready.get() >= 0); }

Summaries::~Summaries() {
  if (!desk_->thread.joinable()) return;
  std::unique_lock lock(desk_->mutex);
  desk_->closed = true;
  const bool busy = desk_->busy;
  lock.unlock();
  desk_->changed.notify_one();
  any_left_running |= busy;
  busy ? desk_->thread.detach() : desk_->thread.join();
}

bool Summaries::left_running() { return any_left_running; }

void Summaries::request(const msg::Summarize& request, Fd image) {
  const std::lock_guard lock(desk_->mutex);
  desk_->orders.push_back({desk_->connection, request, std::move(image)});
  if (!desk_->thread.joinable()) {
    desk_->busy = true;
    desk_->thread = std::thread([desk = desk_] { desk->work(); });
  }
  desk_->changed.notify_one();
}

int Summaries::ready_fd() const { return desk_->ready.get(); }

std::optional<msg::Reply> Summaries::take() {
  const std::lock_guard lock(desk_->mutex);
  if (desk_->answers.empty()) return std::nullopt;
  msg::Reply answer = std::move(desk_->answers.front());
  desk_->answers.pop_front();
  if (desk_->answers.empty()) desk_->clear_ready();
  return answer;
}

void Summaries::end_connection() {
  const std::lock_guard lock(desk_->mutex);
  ++desk_->connection;
  desk_->orders.clear();
  desk_->answers.clear();
  desk_->clear_ready();
}

}  // namespace reprise
