// The C library's `syscall`, by which programs reach what it has no function for, such as futexes.

#include <linux/futex.h>
#include <sys/syscall.h>

#include "common/base/kill_notes.h"
#include "interceptor/time/hook.h"
#include "interceptor/time/kernel.h"
#include "interceptor/time/waits.h"

namespace reprise::time_hooks {
namespace {

// `call` takes the fourth argument, which only for some operations is a time.
long futex(int operation, const timespec* time, auto call) {
  if (time == nullptr) return call(time);
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
      return Timeout(time_of(time)).wait(ETIMEDOUT, [&](const timespec* left) {
        return call(left != nullptr ? left : time);
      });
    case FUTEX_LOCK_PI:
      return call_until(CLOCK_REALTIME, time, call);
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI2:
      return call_until((operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC,
                        time, call);
    default:
      return call(time);
  }
}

long result_of(int error) {
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

}  // namespace

REPRISE_REPLACE(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const auto with_fourth = [&](const timespec* time) {
    return call_kernel(number, a, b, c, word(time), e, f);
  };
  switch (number) {
    case SYS_futex:
      return futex(static_cast<int>(b), pointer<timespec>(d), with_fourth);
    case SYS_futex_waitv:
      return call_until(static_cast<clockid_t>(e), pointer<timespec>(d), with_fourth);
    case SYS_clock_gettime:
      return read_clock(static_cast<clockid_t>(a), pointer<timespec>(b));
    case SYS_nanosleep:
      return result_of(sleep_on(CLOCK_MONOTONIC, 0, pointer<timespec>(a), pointer<timespec>(b)));
    case SYS_clock_nanosleep:
      return result_of(sleep_on(static_cast<clockid_t>(a), static_cast<int>(b),
                                pointer<timespec>(c), pointer<timespec>(d)));
    case SYS_io_uring_setup:
      // CRIU cannot dump a ring. Libraries that would use one, such as libuv, do without.
      if (takes_checkpoints()) return result_of(ENOSYS);
      break;
    default:
      break;
  }
  kill_notes::note_system_call(number, a, b, c);
  return call_kernel(number, a, b, c, d, e, f);
}

}  // namespace reprise::time_hooks
