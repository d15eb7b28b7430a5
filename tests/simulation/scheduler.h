// The clock, the order of events and all chance of one schedule. Its seed decides them all.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/base/types.h"
#include "tests/soundness/dice.h"

namespace reprise::simulation {

using namespace std::chrono_literals;
using soundness::Dice;
using Duration = Clock::duration;
using Action = std::function<void()>;

// Thrown, and ends the schedule.
struct Violation {
  std::string invariant;
  std::string detail;
};

template <typename... Args>
void require(bool holds, const char* invariant, fmt::format_string<Args...> detail,
             Args&&... args) {
  if (!holds) throw Violation{invariant, fmt::format(detail, std::forward<Args>(args)...)};
}

class Scheduler {
 public:
  Scheduler(uint64_t seed, bool traces) : dice(seed), traces_(traces) {}

  [[nodiscard]] Deadline now() const { return now_; }
  // The action is dropped if its owner has gone by then.
  void at(Deadline time, std::weak_ptr<void> owner, Action action);
  // Runs the next event. False if there is none.
  bool step();
  // Mostly up to `usual`, and now and then up to a hundred times as long.
  Duration delay(Duration usual);

  [[nodiscard]] bool traces() const { return traces_; }
  template <typename... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (traces_) print(fmt::format(format, std::forward<Args>(args)...));
  }

  Dice dice;

 private:
  struct Event {
    std::weak_ptr<void> owner;
    Action action;
  };

  void print(const std::string& line) const;

  const bool traces_;
  Deadline now_{};
  std::multimap<Deadline, Event> events_;
};

// One action that is pending at most once, and never outlives its owner.
class Timer {
 public:
  explicit Timer(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Unless it is set to go off sooner.
  void set(Duration delay, Action action);
  void cancel() { token_.reset(); }

 private:
  Scheduler& scheduler_;
  std::shared_ptr<Deadline> token_;
};

// Runs actions late but in order: one direction of a connection, or the queue of a disk.
class Lane {
 public:
  Lane(Scheduler& scheduler, Duration usual_delay)
      : scheduler_(scheduler), usual_delay_(usual_delay) {}

  void send(Action action);
  // Nothing arrives for so long.
  void stall(Duration time);
  // The sender has died: the later part of what is under way never arrives.
  void lose_tail();
  void clear() { queue_->clear(); }

 private:
  void deliver();

  Scheduler& scheduler_;
  Duration usual_delay_;
  Deadline stalled_until_{};
  std::shared_ptr<std::deque<Action>> queue_ = std::make_shared<std::deque<Action>>();
};

}  // namespace reprise::simulation
