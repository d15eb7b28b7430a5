#include "checkpoint/process/init_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "common/base/install_prefix.h"
#include "common/base/log.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr auto kAnswerGrace = 10s;
constexpr auto kDeathTimeout = 60s;
constexpr const char* kNamespaceRemedy =
    "run as root, or allow user namespaces (sysctl user.max_*_namespaces above 0, and on Ubuntu "
    "kernel.apparmor_restrict_unprivileged_userns=0); start a container with --privileged";

// The child shares the caller's memory until it execs, which spares copying the page tables of a
// large process. So all is prepared here, and the child makes only system calls.
struct Launch {
  std::array<const char*, 4> argv;
  std::vector<int> inherited;
  bool maps_user = false;
  std::string uid_map = fmt::format("0 {} 1", geteuid());
  std::string gid_map = fmt::format("0 {} 1", getegid());
  int map_errno = 0;
  int exec_errno = 0;
};

bool write_setting(const char* path, std::string_view text) {
  const Fd fd(open(path, O_WRONLY | O_CLOEXEC));
  return fd && write(fd.get(), text.data(), text.size()) >= 0;
}

int become_init(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  // Only user 0 of the namespace keeps its capabilities across exec.
  if (launch.maps_user && !(write_setting("/proc/self/setgroups", "deny") &&
                            write_setting("/proc/self/uid_map", launch.uid_map) &&
                            write_setting("/proc/self/gid_map", launch.gid_map))) {
    launch.map_errno = errno;
    return 1;
  }
  setsid();
  for (const int fd : launch.inherited) fcntl(fd, F_SETFD, 0);
  std::array<char*, 1> no_environment{};
  execve(launch.argv[0], const_cast<char* const*>(launch.argv.data()), no_environment.data());
  launch.exec_errno = errno;
  return 1;
}

// Init starts with every signal blocked, and so no handler of the caller's runs in the child.
pid_t clone_init(Launch& launch, int namespaces) {
  Bytes stack(64 * kKiB);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  launch.maps_user = (namespaces & CLONE_NEWUSER) != 0;
  const pid_t pid = clone(become_init, stack.data() + stack.size(),
                          CLONE_VM | CLONE_VFORK | SIGCHLD | namespaces, &launch);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

// Whether the child has died, which leaves it to be reaped. The first process of a PID namespace
// dies last.
bool wait_for_death(pid_t pid, Deadline deadline) {
  for (auto pause = 100us;; pause = std::min<std::chrono::microseconds>(2 * pause, 5ms)) {
    siginfo_t info{};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
      return true;
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

Result<std::unique_ptr<InitProcess>> InitProcess::spawn(bool isolated,
                                                        const std::vector<InheritedPipe>& pipes) {
  const std::string program = REPRISE_TRY(installed_part(kInitProgram));
  Pipe end = REPRISE_TRY(make_pipe());
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return errno_error("cannot make a socket");
  }
  auto init = std::make_unique<InitProcess>();
  init->isolated_ = isolated;
  init->end_pipe_ = std::move(end.read_end);
  init->socket_.reset(sockets[0]);
  const Fd far_socket(sockets[1]);
  const timeval timeout{.tv_sec = kAnswerGrace.count()};
  setsockopt(sockets[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

  const std::string socket_number = std::to_string(far_socket.get());
  const std::string end_number = std::to_string(end.write_end.get());
  Launch launch{.argv = {program.c_str(), socket_number.c_str(), end_number.c_str(), nullptr},
                .inherited = {far_socket.get(), end.write_end.get()}};
  for (const InheritedPipe& pipe : pipes) launch.inherited.push_back(pipe.fd);

  const int namespaces = isolated ? CLONE_NEWPID | CLONE_NEWNS : 0;
  pid_t pid = clone_init(launch, namespaces);
  if (pid < 0 && errno == EPERM && isolated) pid = clone_init(launch, namespaces | CLONE_NEWUSER);
  if (pid < 0) {
    return isolated ? errno_error("cannot make PID and mount namespaces", kNamespaceRemedy)
                    : errno_error("cannot start a process");
  }
  init->pid_ = pid;
  if (errno = launch.map_errno; errno != 0) {
    return errno_error("cannot map the user into a user namespace", kNamespaceRemedy);
  }
  if (errno = launch.exec_errno; errno != 0) return errno_error("cannot run " + program);
  return init;
}

InitReply InitProcess::ask(const InitRequest& request) {
  REPRISE_TRY(send_request(socket_.get(), request));
  if (!wait_readable(socket_.get(),
                     std::min(request.deadline, Deadline::max() - kAnswerGrace) + kAnswerGrace)) {
    kill();
    return Error{"the application's init did not answer in time, and was killed"};
  }
  return REPRISE_TRY(receive_reply(socket_.get()));
}

void InitProcess::thaw() {
  // This fails only for a tree that has ended, which ended() reports.
  (void)send_request(socket_.get(), {.verb = InitRequest::Verb::kThaw});
}

void InitProcess::kill() {
  if (pid_ == 0) return;
  shutdown(socket_.get(), SHUT_RDWR);
  // Without a namespace only init can find the processes that left its group, so it must live.
  ::kill(pid_, isolated_ ? SIGKILL : SIGCONT);
  if (!wait_for_death(pid_, Clock::now() + kDeathTimeout)) {
    say("the processes under {} are still dying after {} s", pid_, kDeathTimeout.count());
  }
  ::kill(-pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, WNOHANG);
}

std::string InitProcess::root() const { return fmt::format("/proc/{}/root", pid_); }

std::optional<ProcessEnd> InitProcess::ended() {
  if (end_ || !wait_readable(end_pipe_.get(), Clock::now())) return end_;
  // An init that says nothing was killed, and the application with it.
  int status = 0;
  if (read(end_pipe_.get(), &status, sizeof(status)) != sizeof(status)) status = SIGKILL;
  end_ = WIFSIGNALED(status) ? ProcessEnd{.signal = WTERMSIG(status)}
                             : ProcessEnd{.exit_code = WEXITSTATUS(status)};
  return end_;
}

}  // namespace reprise
