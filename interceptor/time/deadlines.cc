// The C library's waits until a deadline: conditions, semaphores, locks and joins.

#include <pthread.h>
#include <semaphore.h>
#include <threads.h>

#include "interceptor/time/hook.h"
#include "interceptor/time/waits.h"

namespace reprise::time_hooks {
namespace {

// After a spurious wakeup or a signal, programs wait again for the same deadline.
struct WallDeadline {
  Time given;
  Time lag;  // When it was first seen.
};
constinit thread_local WallDeadline last_on_wall{};

int wait_for_condition(auto& real, pthread_cond_t* condition, pthread_mutex_t* mutex,
                       const timespec* deadline) {
  return wait_until(WaitSort::kCondition, clock_nearest(deadline), deadline,
                    [&](const timespec* due) { return real(condition, mutex, due); });
}

// `real` takes `args` and then the deadline.
int acquire(auto& real, clockid_t clock, const timespec* deadline, auto... args) {
  return wait_until(WaitSort::kUninterruptible, clock, deadline,
                    [&](const timespec* due) { return real(args..., due); });
}

// The same for the functions of ISO C, which have results of their own.
int wait_in_iso_c(WaitSort sort, auto& real, const timespec* deadline, auto... args) {
  int result = thrd_success;
  const int error = wait_until(sort, CLOCK_REALTIME, deadline, [&](const timespec* due) {
    result = real(args..., due);
    return result == thrd_timedout ? ETIMEDOUT : 0;
  });
  return error == 0 && result == thrd_timedout ? thrd_success : result;
}

}  // namespace

Due::Due(clockid_t clock, const timespec* given)
    : clock_(clock),
      kind_(kind_of(clock).value_or(JobClock::kMonotonic)),
      given_(given),
      time_(kind_of(clock) ? time_of(given) : std::nullopt) {
  if (!time_ || kind_ != JobClock::kWall) return;
  if (last_on_wall.given != *time_) last_on_wall = {*time_, record().lag_nanoseconds[kind_]};
  *time_ -= last_on_wall.lag;
}

const timespec* Due::for_kernel() {
  if (!time_) return given_;
  moved_ = timespec_of(std::max<Time>(0, *time_ + record().lag_nanoseconds[kind_]));
  return &moved_;
}

// The two versions lay a condition out differently.
REPRISE_VERSIONED_HOOK(int, condition_wait, pthread_cond_timedwait, "@@", "GLIBC_2.3.2",
                       (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* due)) {
  return wait_for_condition(real_condition_wait, condition, mutex, due);
}

REPRISE_VERSIONED_HOOK(int, old_condition_wait, pthread_cond_timedwait, "@", "GLIBC_2.2.5",
                       (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* due)) {
  return wait_for_condition(real_old_condition_wait, condition, mutex, due);
}

REPRISE_HOOK(int, pthread_cond_clockwait,
             (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
              const timespec* deadline)) {
  return wait_until(WaitSort::kCondition, clock, deadline, [&](const timespec* due) {
    return real_pthread_cond_clockwait(condition, mutex, clock, due);
  });
}

REPRISE_HOOK(int, sem_timedwait, (sem_t * semaphore, const timespec* deadline)) {
  return call_until(CLOCK_REALTIME, deadline,
                    [&](const timespec* due) { return real_sem_timedwait(semaphore, due); });
}

REPRISE_HOOK(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* deadline)) {
  return call_until(clock, deadline,
                    [&](const timespec* due) { return real_sem_clockwait(semaphore, clock, due); });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REPRISE_LOCK_HOOKS(Lock, timed, clocked)                                    \
  REPRISE_HOOK(int, timed, (Lock * lock, const timespec* due)) {                    \
    return acquire(real_##timed, CLOCK_REALTIME, due, lock);                        \
  }                                                                                 \
  REPRISE_HOOK(int, clocked, (Lock * lock, clockid_t clock, const timespec* due)) { \
    return acquire(real_##clocked, clock, due, lock, clock);                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

REPRISE_LOCK_HOOKS(pthread_mutex_t, pthread_mutex_timedlock, pthread_mutex_clocklock)
REPRISE_LOCK_HOOKS(pthread_rwlock_t, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
REPRISE_LOCK_HOOKS(pthread_rwlock_t, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)

REPRISE_HOOK(int, pthread_timedjoin_np, (pthread_t thread, void** value, const timespec* due)) {
  return acquire(real_pthread_timedjoin_np, CLOCK_REALTIME, due, thread, value);
}

REPRISE_HOOK(int, pthread_clockjoin_np,
             (pthread_t thread, void** value, clockid_t clock, const timespec* due)) {
  return acquire(real_pthread_clockjoin_np, clock, due, thread, value, clock);
}

REPRISE_HOOK(int, cnd_timedwait, (cnd_t * condition, mtx_t* mutex, const timespec* due)) {
  return wait_in_iso_c(WaitSort::kCondition, real_cnd_timedwait, due, condition, mutex);
}

REPRISE_HOOK(int, mtx_timedlock, (mtx_t * mutex, const timespec* due)) {
  return wait_in_iso_c(WaitSort::kUninterruptible, real_mtx_timedlock, due, mutex);
}

}  // namespace reprise::time_hooks
