// Makes a process that is killed from outside a fault of its whole rank. Its parent would otherwise
// learn of the death, fail, and end the job.
//
// Each wait first looks at the child without reaping it. So until the rank has ended, the zombie is
// there for a dump to find, and no checkpoint holds a parent that knows. Programs wait and kill in
// signal handlers, so nothing here allocates or looks up a symbol.

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>

#include "common/base/kill_notes.h"
#include "interceptor/time/hook.h"
#include "interceptor/time/kernel.h"

namespace reprise::interceptor {
namespace {

using time_hooks::call_kernel;
using time_hooks::Hidden;

// The C library's, which is a cancellation point.
REPRISE_HIDDEN(int, waitid, (idtype_t, id_t, siginfo_t*, int), "waitid")

// As waitid, but the child stays to be waited for.
int look(idtype_t type, id_t id, siginfo_t& info, int options) {
  info.si_pid = 0;
  if (real_waitid(type, id, &info, options | WNOWAIT) != 0) return -1;
  if (info.si_pid != 0 && info.si_code == CLD_KILLED && kill_notes::was_struck(info.si_pid)) {
    call_kernel(SYS_kill, kill_notes::kHolderPid, SIGKILL);
    call_kernel(SYS_kill, getpid(), SIGKILL);
  }
  return 0;
}

pid_t wait_for(pid_t which, int* status, int options, rusage* usage) {
  const auto reap = [&](pid_t pid, int more) {
    return static_cast<pid_t>(call_kernel(SYS_wait4, pid, reinterpret_cast<long>(status),
                                          options | more, reinterpret_cast<long>(usage)));
  };
  if (which == INT_MIN || (options & (WEXITED | WNOWAIT)) != 0) return reap(which, 0);  // Errors.
  const idtype_t type = which == -1 ? P_ALL : which > 0 ? P_PID : P_PGID;
  const id_t id = which == 0 ? getpgrp() : std::abs(which);
  for (const int errno_before = errno;; errno = errno_before) {
    siginfo_t info{};
    if (look(type, id, info, options | WEXITED) != 0) return -1;
    if (info.si_pid == 0) return 0;
    // Another thread may have been quicker.
    const pid_t reaped = reap(info.si_pid, WNOHANG);
    if (reaped > 0 || (reaped < 0 && errno != ECHILD)) return reaped;
  }
}

int wait_for_id(idtype_t type, id_t id, siginfo_t* told, int options) {
  siginfo_t unwanted{};
  siginfo_t& info = told != nullptr ? *told : unwanted;
  for (const int errno_before = errno;; errno = errno_before) {
    if (look(type, id, info, options) != 0) return -1;
    if (info.si_pid == 0 || (options & WNOWAIT) != 0) return 0;
    if (real_waitid(P_PID, info.si_pid, &info, options | WNOHANG) == 0 && info.si_pid != 0)
      return 0;
  }
}

long send(long number, long a, long b, long c = 0, long d = 0, long e = 0) {
  kill_notes::note_system_call(number, a, b, c);
  return call_kernel(number, a, b, c, d, e);
}

}  // namespace

REPRISE_REPLACE(pid_t, wait, (int* status)) { return wait_for(-1, status, 0, nullptr); }
REPRISE_REPLACE(pid_t, waitpid, (pid_t pid, int* status, int options)) {
  return wait_for(pid, status, options, nullptr);
}
REPRISE_REPLACE(pid_t, wait3, (int* status, int options, rusage* usage)) {
  return wait_for(-1, status, options, usage);
}
REPRISE_REPLACE(pid_t, wait4, (pid_t pid, int* status, int options, rusage* usage)) {
  return wait_for(pid, status, options, usage);
}
REPRISE_REPLACE(int, waitid, (idtype_t type, id_t id, siginfo_t* info, int options)) {
  return wait_for_id(type, id, info, options);
}

REPRISE_REPLACE(long, kill, (pid_t pid, int number)) { return send(SYS_kill, pid, number); }
REPRISE_REPLACE(long, killpg, (pid_t group, int number)) {
  if (group >= 0) return send(SYS_kill, -group, number);
  errno = EINVAL;
  return -1;
}
REPRISE_REPLACE(long, tgkill, (pid_t pid, pid_t thread, int number)) {
  return send(SYS_tgkill, pid, thread, number);
}
REPRISE_REPLACE(long, pidfd_send_signal, (int fd, int number, siginfo_t* info, unsigned flags)) {
  return send(SYS_pidfd_send_signal, fd, number, reinterpret_cast<long>(info), flags);
}
REPRISE_REPLACE(long, prctl, (int option, long b, long c, long d, long e)) {
  return send(SYS_prctl, option, b, c, d, e);
}

}  // namespace reprise::interceptor
