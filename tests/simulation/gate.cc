#include "tests/simulation/gate.h"

namespace reprise::simulation {

bool Gate::try_enter() { return inside_ |= !closed_; }

bool Gate::try_enter(CountedCall call) {
  if (!inside_ && !waiter_) {
    waiter_.emplace(1, call);
    admit(false);
  }
  return inside_;
}

bool Gate::try_launch(uint64_t kernel) {
  if (!closed_ && !waiter_ && launches_ >= due_launch_) hold_launch();
  if (closed_ || waiter_) return false;
  if (position_.aims()) position_.note_launch(kernel);
  ++launches_;
  return inside_ = true;
}

void Gate::hold_launch() {
  if (position_.aims() && !position_.is_at_aim(true)) {
    due_launch_ = launches_ + 1;
    return;
  }
  if (!std::exchange(cut_requested_, true)) messages_.emplace_back(msg::Due{});
  waiter_.emplace();
  admit(false);
}

void Gate::admit(bool all) {
  if (closed_) return;
  if (waiter_) {
    const bool launch = waiter_->empty();
    const bool on_the_way = position_.aims() && !position_.is_at_aim(launch);
    const bool free = on_the_way || (!launch && !position_.converging());
    if (all || free || position_.is_behind(*waiter_)) {
      if (launch) {
        due_launch_ = position_.aims() ? launches_ + 1 : UINT64_MAX;
      } else {
        position_.enter(*waiter_);
        ++calls_;
        inside_ = true;
      }
      waiter_.reset();
    }
  }
  if (position_.converging()) messages_.emplace_back(position_.report(waiter_.has_value()));
}

void Gate::converge(const msg::Converge& round) {
  const bool aimed = position_.aims();
  position_.converge(round);
  if (position_.aims() && !aimed) {
    cut_requested_ = true;
    due_launch_ = 0;
  }
  admit(round.release);
}

void Gate::close() {
  closed_ = true;
  position_.end_cut();
}

void Gate::open(uint64_t every_launches) {
  if (!closed_) position_.end_cut();
  if (waiter_ && waiter_->empty()) waiter_.reset();
  due_launch_ = every_launches == 0 ? UINT64_MAX : launches_ + every_launches;
  cut_requested_ = closed_ = false;
  admit(false);
}

}  // namespace reprise::simulation
