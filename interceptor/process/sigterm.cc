// Keeps a scheduler's SIGTERM from the application. Slurm and systemd can send it to every process
// of a job, and the application must live on for the checkpoint that it asks for.
//
// One that comes from outside the application's PID namespace is dropped if the agent has had one
// too. Any other does what the application chose, and sigaction and signal show that choice.

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "common/protocol/job_paths.h"
#include "common/protocol/rank_block.h"
#include "interceptor/time/handlers.h"
#include "interceptor/time/restart.h"

namespace reprise::interceptor {
namespace {

// The agent's may come a little later than ours.
constexpr int kLooks = 500;
constexpr timespec kBetweenLooks{.tv_nsec = 1'000'000};

std::array<char, PATH_MAX> mark;
pid_t owner = 0;  // The child of a vfork shares what follows, and must leave it alone.
struct sigaction chosen;

int real_sigaction(int number, const struct sigaction* action, struct sigaction* old) {
  return time_hooks::set_action(number, action, old);
}

bool is_for_the_whole_job(const siginfo_t& info) {
  if (info.si_code != SI_USER || info.si_pid != 0) return false;
  for (int look = 0; look < kLooks; ++look) {
    if (access(mark.data(), F_OK) == 0) return true;
    nanosleep(&kBetweenLooks, nullptr);
  }
  return false;
}

void filter(int number, siginfo_t* info, void* context);

int choose(const struct sigaction& action) {
  if (action.sa_sigaction != filter) chosen = action;
  // That it is ignored must outlast an exec.
  if (chosen.sa_handler == SIG_IGN) return real_sigaction(SIGTERM, &chosen, nullptr);
  struct sigaction ours = chosen;
  ours.sa_sigaction = filter;
  ours.sa_flags = static_cast<int>(ours.sa_flags & ~SA_RESETHAND) | SA_SIGINFO |
                  (chosen.sa_handler == SIG_DFL ? SA_RESTART : 0);
  return real_sigaction(SIGTERM, &ours, nullptr);
}

void filter(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_dropped = is_for_the_whole_job(*info);
  errno = saved_errno;
  const struct sigaction action = chosen;
  if (is_dropped) {
    time_hooks::excuse_signal();
    time_hooks::restart_interrupted_call(context, [](int) { return true; });
  }
  if (is_dropped || action.sa_handler == SIG_IGN) return;
  if (action.sa_handler == SIG_DFL) {
    real_sigaction(number, &action, nullptr);
    raise(number);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) choose({});
  (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, info, context)
                                      : action.sa_handler(number);
}

// A wrapper script never makes a call of ours, so this cannot wait for one.
[[gnu::constructor]] void shield() {
  const char* agent_link = std::getenv(kAgentLinkVariable);
  struct sigaction inherited{};
  if (agent_link == nullptr || real_sigaction(SIGTERM, nullptr, &inherited) != 0) return;
  fmt::format_to_n(mark.data(), mark.size() - 1, "{}{}", agent_link, JobPaths::kSignalledSuffix);
  owner = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
  choose(inherited);
}

bool is_shielded(int number) { return number == SIGTERM && owner == getpid(); }

}  // namespace
}  // namespace reprise::interceptor

using namespace reprise::interceptor;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int sigaction(int number, const struct sigaction* action,
                                                        struct sigaction* old) noexcept {
  if (!is_shielded(number)) return real_sigaction(number, action, old);
  struct sigaction before{};
  if (real_sigaction(number, nullptr, &before) != 0) return -1;
  if (before.sa_sigaction == filter) before = chosen;
  if (action != nullptr && choose(*action) != 0) return -1;
  if (old != nullptr) *old = before;
  return 0;
}

extern "C" [[gnu::visibility("default")]] sighandler_t signal(int number,
                                                              sighandler_t handler) noexcept {
  if (!is_shielded(number) || handler == SIG_ERR)
    return reprise::time_hooks::set_handler(number, handler);
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  return sigaction(number, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
