#include "interceptor/time/handlers.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "interceptor/time/alarms.h"
#include "interceptor/time/hook.h"
#include "interceptor/time/job_time.h"
#include "interceptor/time/kernel.h"
#include "interceptor/time/restart.h"

namespace reprise::time_hooks {
namespace {

// The kernel passes three arguments to every handler, so one type serves for both sorts.
using Handler = void (*)(int, siginfo_t*, void*);

constinit thread_local std::atomic<uint32_t> handled = 0;
constinit thread_local std::atomic<uint32_t> excused = 0;

// By whether it has SA_SIGINFO: while an action changes, no handler gets the other sort's
// arguments.
constinit std::array<std::array<std::atomic<Handler>, NSIG>, 2> chosen{};
// The child of a vfork shares that table, and must leave it alone.
constinit pid_t owner = 0;

[[gnu::constructor]] void note_owner() {
  owner = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
}

bool has_child_to_reap() {
  const int saved_errno = errno;
  siginfo_t child{};
  call_kernel(SYS_waitid, P_ALL, 0, word(&child), WEXITED | WNOHANG | WNOWAIT);
  errno = saved_errno;
  return child.si_pid != 0;
}

// A thaw is a SIGCONT, and a parent hears that its children stopped and went on.
bool follows_from_thaw(int number) {
  if ((number != SIGCONT && number != SIGCHLD) || !is_thawing()) return false;
  return number == SIGCONT || !has_child_to_reap();
}

REPRISE_HIDDEN(int, sigaction, (int, const struct sigaction*, struct sigaction*), "sigaction")

// Those that have no hook to make them again.
bool waits_without_timeout(int call) {
  return call == SYS_pause || call == SYS_rt_sigsuspend || call == SYS_wait4 ||
         call == SYS_waitid || call == SYS_flock || call == SYS_fcntl || call == SYS_openat;
}

// As if the signal had not come. The kernel has already taken away a handler that runs only once.
void take_back(int number, Handler handler, void* context) {
  struct sigaction action{};
  if (real_sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
    action.sa_sigaction = handler;
    real_sigaction(number, &action, nullptr);
  }
  excuse_signal();
  restart_interrupted_call(context, [](int call) { return waits_without_timeout(call); });
}

template <bool kWithInfo>
void count_and_handle(int number, siginfo_t* info, void* context) {
  ++handled;
  if (number == SIGALRM && postpone_early_alarm())
    return take_back(number, count_and_handle<kWithInfo>, context);
  if (follows_from_thaw(number)) excuse_signal();
  chosen[kWithInfo][number].load()(number, info, context);
}

Handler as_handler(sighandler_t handler) { return std::bit_cast<Handler>(handler); }

sighandler_t as_plain(Handler handler) { return std::bit_cast<sighandler_t>(handler); }

// One change of a signal's action.
class Exchange {
 public:
  explicit Exchange(int number)
      : number_(number > 0 && number < NSIG ? number : 0),
        before_{chosen[0][number_].load(), chosen[1][number_].load()} {}

  // What to give the kernel in place of `handler`.
  [[nodiscard]] sighandler_t wrap(sighandler_t handler, bool with_info) const {
    const bool is_function = handler != SIG_DFL && handler != SIG_IGN && handler != SIG_ERR;
    if (!is_function || number_ == 0 || is_ours(handler) || !takes_checkpoints() ||
        (owner != 0 && owner != getpid())) {
      return handler;
    }
    chosen[with_info][number_] = as_handler(handler);
    return as_plain(kOurs[with_info]);
  }

  // What to show the application in place of the kernel's `old`.
  [[nodiscard]] sighandler_t unwrap(sighandler_t old) const {
    return is_ours(old) ? as_plain(before_[as_handler(old) == kOurs[1]]) : old;
  }

 private:
  static constexpr std::array<Handler, 2> kOurs{count_and_handle<false>, count_and_handle<true>};

  static bool is_ours(sighandler_t handler) {
    return as_handler(handler) == kOurs[0] || as_handler(handler) == kOurs[1];
  }

  int number_;  // 0 if there is no such signal.
  std::array<Handler, 2> before_;
};

sighandler_t set_by(auto& real, int number, sighandler_t handler) {
  const Exchange exchange(number);
  return exchange.unwrap(real(number, exchange.wrap(handler, false)));
}

REPRISE_HIDDEN(sighandler_t, signal, (int, sighandler_t), "signal")

}  // namespace

SignalCounts signal_counts() {
  return {handled.load(std::memory_order_relaxed), excused.load(std::memory_order_relaxed)};
}

void excuse_signal() {
  --handled;
  ++excused;
}

int set_action(int number, const struct sigaction* action, struct sigaction* old) {
  const Exchange exchange(number);
  struct sigaction ours{};
  if (action != nullptr) {
    ours = *action;
    ours.sa_handler = exchange.wrap(action->sa_handler, (action->sa_flags & SA_SIGINFO) != 0);
  }
  if (real_sigaction(number, action != nullptr ? &ours : nullptr, old) != 0) return -1;
  if (old != nullptr) old->sa_handler = exchange.unwrap(old->sa_handler);
  return 0;
}

sighandler_t set_handler(int number, sighandler_t handler) {
  return set_by(real_signal, number, handler);
}

#define REPRISE_SIGNAL_HOOK(name)                                        \
  REPRISE_HOOK(sighandler_t, name, (int number, sighandler_t handler)) { \
    return set_by(real_##name, number, handler);                         \
  }

REPRISE_SIGNAL_HOOK(bsd_signal)
REPRISE_SIGNAL_HOOK(sysv_signal)
REPRISE_SIGNAL_HOOK(__sysv_signal)  // What `signal` is in strict ISO C.

}  // namespace reprise::time_hooks
