#include "interceptor/time/alarms.h"

#include <pthread.h>
#include <sys/time.h>

#include <algorithm>

#include "interceptor/time/hook.h"
#include "interceptor/time/job_time.h"

namespace reprise::time_hooks {
namespace {

constexpr Time kNoAlarm = 0;

// In the job's time, of an alarm that rings once. It is noted before the kernel is told, so an
// alarm that no pause fell in never seems early.
constinit std::atomic<Time> due = kNoAlarm;

// A child inherits no alarm.
[[gnu::constructor]] void forget_in_children() {
  pthread_atfork(nullptr, nullptr, [] { due = kNoAlarm; });
}

void note(const timespec& length) {
  const Time time = time_of(&length).value_or(0);
  due = time != 0 ? job_time(CLOCK_MONOTONIC) + time : kNoAlarm;
}

}  // namespace

REPRISE_HOOK(int, setitimer, (int which, const itimerval* given, itimerval* old)) {
  if (which == ITIMER_REAL) {
    const bool rings_once = given != nullptr && !timerisset(&given->it_interval);
    note(rings_once ? timespec_of(given->it_value) : timespec{});
  }
  return real_setitimer(which, given, old);
}

REPRISE_HOOK(unsigned, alarm, (unsigned seconds)) {
  note({.tv_sec = seconds});
  return real_alarm(seconds);
}

REPRISE_HOOK(unsigned, ualarm, (unsigned microseconds, unsigned interval)) {
  note(timespec_of(interval == 0 ? microseconds * kMicrosecond : 0));
  return real_ualarm(microseconds, interval);
}

bool postpone_early_alarm() {
  Time time = due;
  itimerval setting{};
  // If the timer still runs, the signal came from elsewhere.
  if (time == kNoAlarm || getitimer(ITIMER_REAL, &setting) != 0 || timerisset(&setting.it_value) ||
      job_time(CLOCK_MONOTONIC) >= time) {
    return false;
  }
  // Another thread may set or cancel it meanwhile.
  for (Time set = kNoAlarm; set != time; time = due) {
    set = time;
    const Time left = time == kNoAlarm ? 0 : std::max<Time>(1, time - job_time(CLOCK_MONOTONIC));
    setting = {.it_value = timeval_of(left)};
    real_setitimer(ITIMER_REAL, &setting, nullptr);
  }
  return true;
}

}  // namespace reprise::time_hooks
