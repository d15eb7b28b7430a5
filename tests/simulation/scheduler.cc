#include "tests/simulation/scheduler.h"

#include <utility>

namespace reprise::simulation {

void Scheduler::at(Deadline time, std::weak_ptr<void> owner, Action action) {
  events_.emplace(std::max(time, now_), Event{std::move(owner), std::move(action)});
}

bool Scheduler::step() {
  while (!events_.empty()) {
    const auto next = events_.extract(events_.begin());
    if (next.mapped().owner.expired()) continue;
    now_ = next.key();
    next.mapped().action();
    return true;
  }
  return false;
}

Duration Scheduler::delay(Duration usual) {
  const uint64_t luck = dice.below(200);
  const int64_t stretch = luck == 0 ? 100 : luck < 10 ? 10 : 1;
  return Duration(dice.between(0, usual.count() * stretch));
}

void Scheduler::print(const std::string& line) const {
  fmt::print("{:12.6f}  {}\n", std::chrono::duration<double>(now_.time_since_epoch()).count(),
             line);
}

void Timer::set(Duration delay, Action action) {
  const Deadline time = scheduler_.now() + delay;
  if (token_ && *token_ <= time) return;
  token_ = std::make_shared<Deadline>(time);
  scheduler_.at(time, token_, [this, action = std::move(action)] {
    token_.reset();
    action();
  });
}

void Lane::send(Action action) {
  queue_->push_back(std::move(action));
  scheduler_.at(scheduler_.now() + scheduler_.delay(usual_delay_), queue_, [this] { deliver(); });
}

void Lane::deliver() {
  if (queue_->empty()) return;
  if (scheduler_.now() < stalled_until_)
    return scheduler_.at(stalled_until_, queue_, [this] { deliver(); });
  const Action action = std::move(queue_->front());
  queue_->pop_front();
  action();
}

void Lane::stall(Duration time) {
  stalled_until_ = std::max(stalled_until_, scheduler_.now() + time);
}

void Lane::lose_tail() { queue_->resize(scheduler_.dice.below(queue_->size() + 1)); }

}  // namespace reprise::simulation
