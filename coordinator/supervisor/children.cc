#include "coordinator/supervisor/children.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/protocol/job_event.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kKillLimit{60};

std::set<pid_t> own_children() {
  const Result<std::string> text = read_file(fmt::format("/proc/self/task/{}/children", getpid()));
  std::istringstream words(text ? *text : "");
  std::set<pid_t> children;
  for (pid_t child = 0; words >> child;) children.insert(child);
  return children;
}

sigset_t set_of(const std::vector<int>& numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

// The supervisor has one thread, so its child may allocate.
[[noreturn]] void become(ChildSpec spec, pid_t parent) {
  setsid();
  for (const auto& [theirs, ours] : spec.descriptors) {
    dup2(ours, theirs);
    fcntl(theirs, F_SETFD, 0);
  }
  if ((!spec.directory.empty() && chdir(spec.directory.c_str()) != 0) ||
      (spec.user &&
       (setgroups(0, nullptr) != 0 || setgid(*spec.user) != 0 || setuid(*spec.user) != 0))) {
    say_line(errno_error("cannot prepare to run " + spec.argv[0]).text());
    _exit(kExitOurFailure);
  }
  prctl(PR_SET_PDEATHSIG, spec.death_signal);  // After setuid, which clears it.
  if (getppid() != parent) _exit(kExitOurFailure);
  for (std::string& setting : spec.environment)
    setting.find('=') == std::string::npos ? unsetenv(setting.c_str()) : putenv(setting.data());
  std::vector<char*> argv(spec.argv.size() + 1);
  std::transform(spec.argv.begin(), spec.argv.end(), argv.begin(),
                 [](std::string& word) { return word.data(); });
  std::signal(SIGPIPE, SIG_DFL);
  const sigset_t blocked = set_of(spec.blocked_signals);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  execv(argv[0], argv.data());
  say_line(errno_error("cannot run " + spec.argv[0]).text());
  _exit(kExitOurFailure);
}

}  // namespace

Result<Children> Children::watch() {
  // A closed standard descriptor would be given to the next file that we open.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return errno_error("/dev/null");
  }
  sigset_t watched = set_of({SIGTERM, SIGINT, SIGCHLD});
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&watched, SIGHUP);  // Not under nohup.
  sigprocmask(SIG_BLOCK, &watched, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  Children children;
  children.signals_.reset(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!children.signals_ || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
    return errno_error("cannot watch child processes");
  }
  children.inherited_ = own_children();
  return children;
}

Result<pid_t> Children::start(const ChildSpec& spec) {
  // Blocked across the fork, or one sent before the child had set its mask would kill it.
  const sigset_t early = set_of(spec.blocked_signals);
  sigset_t before;
  sigprocmask(SIG_BLOCK, &early, &before);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) become(spec, parent);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (child < 0) return errno_error("cannot start " + spec.argv[0]);
  started_[child].reset();
  return child;
}

void Children::signal(pid_t child, int number) const {
  if (!status_of(child)) kill(child, number);
}

void Children::wait(Deadline deadline, int fd) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  std::array<pollfd, 2> watched{{{signals_.get(), POLLIN}, {fd, POLLIN}}};
  poll(watched.data(), watched.size(),
       static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000)));
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    stop_asked_ = stop_asked_ || info.ssi_signo != SIGCHLD;
    interrupts_ += info.ssi_signo == SIGINT;
  }
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    inherited_.erase(child);
    if (!started_.contains(child)) continue;
    started_[child] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
}

std::optional<int> Children::status_of(pid_t child) const { return started_.at(child); }

bool Children::wait_for(pid_t child, Deadline deadline) {
  while (!status_of(child) && !interrupted_twice() && Clock::now() < deadline) wait(deadline);
  return status_of(child).has_value();
}

void Children::wait_unless_stopped(pid_t child, Deadline deadline) {
  while (!status_of(child) && !stop_asked_ && Clock::now() < deadline) wait(deadline);
}

void Children::sleep_unless_stopped(Deadline deadline) {
  while (!stop_asked_ && Clock::now() < deadline) wait(deadline);
}

Status Children::end_all() {
  const Deadline deadline = Clock::now() + kKillLimit;
  for (;;) {
    std::set<pid_t> living = own_children();
    std::erase_if(living, [&](pid_t child) { return inherited_.contains(child); });
    for (const auto& [child, status] : started_) {
      if (!status) living.insert(child);
    }
    if (living.empty()) return {};
    if (Clock::now() >= deadline) {
      return Error{fmt::format("process {} of the job is still there {} s after SIGKILL",
                               *living.begin(), kKillLimit.count()),
                   "run the same command again once it has gone"};
    }
    for (const pid_t child : living) kill(child, SIGKILL);
    wait(std::min(deadline, Clock::now() + std::chrono::milliseconds(100)));
  }
}

}  // namespace reprise
