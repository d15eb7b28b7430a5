#include "interceptor/gate.h"

#include <algorithm>

namespace reprise::interceptor {

void Gate::enter_when_open() {
  leave();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !closed_; });
  inside_.fetch_add(1);
}

void Gate::enter(std::span<const CountedCall> calls) {
  if (calls.empty()) return enter();
  std::unique_lock lock(mutex_);
  wait_for_admission(lock, calls);
}

void Gate::expect_cut() {
  const std::lock_guard lock(mutex_);
  cut_requested_ = true;
  due_launch_ = 0;
}

void Gate::ask_for_cut() {
  std::unique_lock lock(mutex_);
  if (holds_ != 0) cuts_owed_ = std::max(cuts_owed_, 1);
  if (holds_ != 0 || closed_) return;
  if (!std::exchange(cut_requested_, true)) link_.send(msg::Due{});
  // A capture must run on to its end, and a cut that aims has its own point.
  if (!pinned() && !position_.aims()) wait_for_admission(lock, {});
}

void Gate::hold_off() {
  const std::lock_guard lock(mutex_);
  ++holds_;
  pin();
}

bool Gate::allow() {
  const std::lock_guard lock(mutex_);
  if (holds_ == 0) return false;
  unpin();
  if (--holds_ != 0 || cuts_owed_ == 0) return false;
  --cuts_owed_;
  return true;
}

bool Gate::declines_cut(Clock::duration waited) {
  constexpr int kTries = 4;
  constexpr int kMostDoublings = 5;
  const std::lock_guard lock(mutex_);
  // A hold ends by itself, unless a collective within it waits for the cut.
  const bool is_stuck =
      std::ranges::any_of(waiters_, [](const Waiter* waiter) { return !waiter->calls.empty(); });
  if (holds_ == 0 || (!is_stuck && waited < std::chrono::seconds(1 << declines_))) return false;
  if (!is_stuck) declines_ = std::min(declines_ + 1, kMostDoublings);
  cuts_owed_ = kTries;
  return true;
}

void Gate::note_snapshot() {
  const std::lock_guard lock(mutex_);
  cuts_owed_ = declines_ = 0;
}

void Gate::hold_launch() {
  std::unique_lock lock(mutex_);
  // A closed gate is a cut that serves this launch, and the caller will wait for it at the gate.
  if (closed_ || !is_due(attachment_.block().launches())) return;
  if (position_.aims() && waiters_.empty() && !position_.is_at_aim(true)) {
    due_launch_ = attachment_.block().launches() + 1;
    return;
  }
  if (!std::exchange(cut_requested_, true)) link_.send(msg::Due{});
  wait_for_admission(lock, {});
}

void Gate::note_aimed_launch(std::string_view kernel) {
  const std::lock_guard lock(mutex_);
  if (position_.aims()) position_.note_launch(name_id(kernel.substr(0, SpanRing::kMostNameBytes)));
}

void Gate::wait_for_admission(std::unique_lock<std::mutex>& lock,
                              std::span<const CountedCall> calls) {
  Waiter waiter{calls};
  waiters_.push_back(&waiter);
  admit(false);
  changed_.wait(lock, [&] { return waiter.admitted; });
}

void Gate::admit(bool all) {
  if (closed_) return;
  // A needed call goes first. Another thread's would raise a target, and the ranks could take turns
  // at that for ever.
  if (position_.converging()) {
    std::ranges::partition(waiters_,
                           [&](Waiter* waiter) { return position_.is_needed(waiter->calls); });
  }
  const uint64_t launches = attachment_.block().launches();
  const bool on_the_way = position_.aims() && std::ranges::none_of(waiters_, [&](Waiter* waiter) {
                            return position_.is_at_aim(waiter->calls.empty());
                          });
  // Calls are entered here, under the lock, so that no report can miss one that is about to run.
  std::erase_if(waiters_, [&](Waiter* waiter) {
    const bool launch = waiter->calls.empty();
    const bool free = on_the_way || (!launch && !position_.converging());
    if (!all && !free && !position_.is_behind(waiter->calls)) return false;
    if (launch) {
      due_launch_ = position_.aims() ? launches + 1 : UINT64_MAX;
    } else {
      position_.enter(waiter->calls);
      attachment_.block().counted_calls.add(waiter->calls.size());
      inside_.fetch_add(1);
    }
    return waiter->admitted = true;
  });
  if (position_.converging()) link_.send(position_.report(!waiters_.empty()));
  changed_.notify_all();
}

void Gate::converge(const msg::Converge& round) {
  const std::lock_guard lock(mutex_);
  const bool aimed = position_.aims();
  position_.converge(round);
  aims_ = position_.aims();
  if (aims_ && !aimed) {
    cut_requested_ = has_aimed_ = true;
    due_launch_ = 0;
  }
  admit(round.release);
}

void Gate::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  position_.end_cut();
}

void Gate::open() {
  const std::lock_guard lock(mutex_);
  // While the gate was closed, the only round that can have come is one of a later cut.
  if (!closed_) position_.end_cut();
  std::erase_if(waiters_, [](Waiter* waiter) { return waiter->admitted = waiter->calls.empty(); });
  const uint64_t every = attachment_.settings().every_launches;
  const uint64_t launches = attachment_.block().launches();
  // A script's next program carries on the count, or short ones would never reach a checkpoint.
  const bool is_new = !std::exchange(has_opened_, true);
  // A cut that was moved does not move the later ones.
  const bool was_moved = std::exchange(has_aimed_, false) && launches - last_due_launch_ < every;
  last_due_launch_ = every == 0 ? UINT64_MAX
                     : is_new   ? std::max(every, (launches + every - 1) / every * every)
                                : (was_moved ? last_due_launch_ : launches) + every;
  due_launch_ = last_due_launch_;
  cut_requested_ = false;
  aims_ = position_.aims();
  closed_ = false;
  admit(false);
}

std::vector<msg::Counter> Gate::counters() {
  const std::lock_guard lock(mutex_);
  return position_.counters();
}

}  // namespace reprise::interceptor
