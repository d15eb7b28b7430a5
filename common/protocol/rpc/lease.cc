#include "common/protocol/rpc/lease.h"

#include <csignal>

namespace reprise {

Result<Lease> Lease::make() {
  sigevent death{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
  Lease lease;
  if (timer_create(CLOCK_MONOTONIC, &death, &lease.timer_) != 0)
    return errno_error("cannot make a timer", "raise the limit on pending signals (ulimit -i)");
  return lease;
}

void Lease::end_at(Deadline end) const {
  const int64_t nanoseconds = std::chrono::nanoseconds(end.time_since_epoch()).count();
  const itimerspec time{.it_value = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
  REPRISE_CHECK(timer_settime(timer_, TIMER_ABSTIME, &time, nullptr) == 0);
}

}  // namespace reprise
