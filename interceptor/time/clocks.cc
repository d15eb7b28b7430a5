// The C library's functions that read a clock, sleep on one, or set a timer by one.

#include <sys/timerfd.h>
#include <unistd.h>

#include "interceptor/time/hook.h"
#include "interceptor/time/waits.h"

namespace reprise::time_hooks {
namespace {

// A timer's setting for the kernel. One for a time of day is an appointment, and stays.
class TimerSetting {
 public:
  TimerSetting(bool is_absolute, const itimerspec* given) : setting_(given) {
    if (!is_absolute || given == nullptr || clock_nearest(&given->it_value) == CLOCK_REALTIME ||
        time_of(&given->it_value).value_or(0) == 0) {
      return;
    }
    moved_ = {given->it_interval, *Due(CLOCK_MONOTONIC, &given->it_value).for_kernel()};
    setting_ = &moved_;
  }

  [[nodiscard]] const itimerspec* get() const { return setting_; }

 private:
  const itimerspec* setting_;
  itimerspec moved_{};
};

int set_timer(auto& real, timer_t timer, int flags, const itimerspec* given, itimerspec* old) {
  // The timer may count CPU time. Then its value is as a rule long past on the monotonic clock.
  const bool moves = (flags & TIMER_ABSTIME) != 0 && given != nullptr &&
                     time_of(&given->it_value) > job_time(CLOCK_MONOTONIC);
  return real(timer, flags, TimerSetting(moves, given).get(), old);
}

int sleep_or_fail(const timespec* length, timespec* rest) {
  const int error = sleep_on(CLOCK_REALTIME, 0, length, rest);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

}  // namespace

REPRISE_REPLACE(int, clock_gettime, (clockid_t clock, timespec* now)) {
  return read_clock(clock, now);
}

REPRISE_HOOK(int, clock_nanosleep,
             (clockid_t clock, int flags, const timespec* time, timespec* rest)) {
  return sleep_on(clock, flags, time, rest);
}

int sleep_on(clockid_t clock, int flags, const timespec* time, timespec* rest) {
  const bool is_absolute = (flags & TIMER_ABSTIME) != 0;
  if (!kind_of(clock) || (is_absolute && clock == CLOCK_REALTIME)) {
    return real_clock_nanosleep(clock, flags, time, rest);
  }
  if (is_absolute) {
    const int error = wait_until(WaitSort::kInterruptible, clock, time, [&](const timespec* due) {
      const int failure = real_clock_nanosleep(clock, flags, due, rest);
      return failure == 0 ? ETIMEDOUT : failure;
    });
    return error == ETIMEDOUT ? 0 : error;
  }
  const int saved_errno = errno;
  Timeout timeout(time_of(time));
  const int result = timeout.wait(0, [&](const timespec* left) {
    errno = real_clock_nanosleep(clock, flags, left != nullptr ? left : time, rest);
    return errno != 0 ? -1 : 0;
  });
  const int error = result == 0 ? 0 : errno;
  if (error == EINTR && rest != nullptr) {
    if (const std::optional<Time> left = timeout.left()) *rest = timespec_of(*left);
  }
  errno = saved_errno;
  return error;
}

REPRISE_REPLACE(int, nanosleep, (const timespec* length, timespec* rest)) {
  return sleep_or_fail(length, rest);
}

REPRISE_REPLACE(int, usleep, (useconds_t microseconds)) {
  const timespec length = timespec_of(microseconds * kMicrosecond);
  return sleep_or_fail(&length, nullptr);
}

REPRISE_REPLACE(unsigned, sleep, (unsigned seconds)) {
  timespec left{.tv_sec = seconds};
  return sleep_or_fail(&left, &left) == 0 ? 0 : static_cast<unsigned>(left.tv_sec);
}

REPRISE_REPLACE(int, thrd_sleep, (const timespec* length, timespec* rest)) {
  const int error = sleep_on(CLOCK_REALTIME, 0, length, rest);
  if (error == 0) return 0;
  return error == EINTR ? -1 : -2;
}

REPRISE_HOOK(int, timerfd_settime, (int fd, int flags, const itimerspec* given, itimerspec* old)) {
  const TimerSetting setting((flags & TFD_TIMER_ABSTIME) != 0, given);
  return real_timerfd_settime(fd, flags, setting.get(), old);
}

// The first version has another sort of timer_t.
#define REPRISE_TIMER_HOOK(own, at, version)                                                     \
  REPRISE_VERSIONED_HOOK(int, own, timer_settime, at, version,                                   \
                         (timer_t timer, int flags, const itimerspec* given, itimerspec* old)) { \
    return set_timer(real_##own, timer, flags, given, old);                                      \
  }

REPRISE_TIMER_HOOK(first_timer, "@", "GLIBC_2.2.5")
REPRISE_TIMER_HOOK(second_timer, "@", "GLIBC_2.3.3")
REPRISE_TIMER_HOOK(third_timer, "@@", "GLIBC_2.34")

}  // namespace reprise::time_hooks
