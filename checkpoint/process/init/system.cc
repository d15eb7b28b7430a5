#include "checkpoint/process/init/system.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise::init {
namespace {

constexpr const char* kMountRemedy =
    "start a container with --privileged; on Ubuntu, run as root or set sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0";

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void reset_signals(bool ignores_sigterm) {
  // By the system call, because the C library will not touch the two that it reserves.
  constexpr size_t kKernelSetBytes = 8;
  const std::array<uint64_t, 4> default_action{};
  for (int number = 1; number < NSIG; ++number) {
    syscall(SYS_rt_sigaction, number, default_action.data(), nullptr, kKernelSetBytes);
  }
  if (ignores_sigterm) signal(SIGTERM, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

// A close-on-exec copy of `fd` that placing `pipes` will not overwrite.
int copy_out_of_the_way(int fd, const std::vector<InheritedPipe>& pipes) {
  for (;;) {
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (std::none_of(pipes.begin(), pipes.end(),
                     [&](const InheritedPipe& pipe) { return pipe.child_fd == copy; })) {
      return copy;
    }
  }
}

pid_t parent_of(const std::string& pid) {
  const Result<std::string> status = read_file("/proc/" + pid + "/status");
  constexpr std::string_view kLabel = "\nPPid:";
  const size_t label = status ? status->find(kLabel) : std::string::npos;
  return label == std::string::npos ? 0 : std::atoi(&(*status)[label + kLabel.size()]);
}

}  // namespace

Result<Fd> mount_private_file_systems() {
  // A container's runtime mounts its own settings there. The application must see what the agent
  // does.
  constexpr const char* kDriverSettings = "/proc/driver/nvidia";
  struct statfs kind{};
  const bool is_masked = statfs(kDriverSettings, &kind) == 0 && kind.f_type != PROC_SUPER_MAGIC;
  const Fd masked(is_masked ? open_tree(AT_FDCWD, kDriverSettings,
                                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)
                            : -1);
  // The host's later mounts still arrive, and ours do not leave.
  if (mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
      mount("reprise", "/proc", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") != 0) {
    return errno_error("cannot mount in a new namespace", kMountRemedy);
  }
  Fd scratch = REPRISE_TRY(open_file("/proc", O_RDONLY | O_DIRECTORY));
  if (umount2("/proc", MNT_DETACH) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return errno_error("cannot mount /proc in a new namespace",
                       "a part of /proc may be masked, as NVIDIA's container runtime does: run as "
                       "root, in a container with --privileged");
  }
  if (masked) move_mount(masked.get(), "", AT_FDCWD, kDriverSettings, MOVE_MOUNT_F_EMPTY_PATH);
  return scratch;
}

Status set_last_pid(pid_t pid) {
  const Result<Fd> setting = open_file("/proc/sys/kernel/ns_last_pid", O_WRONLY);
  if (setting && write_all(setting->get(), bytes_of(std::to_string(pid)))) return {};
  return errno_error("cannot choose process ids", "use a kernel with CONFIG_CHECKPOINT_RESTORE");
}

Status close_all_but(const std::vector<int>& kept) {
  for (const std::string& name : REPRISE_TRY(list_directory("/proc/self/fd"))) {
    const int fd = std::stoi(name);
    if (std::find(kept.begin(), kept.end(), fd) == kept.end()) close(fd);
  }
  return {};
}

void execute(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
             std::vector<InheritedPipe> pipes, int report_fd, bool ignores_sigterm) {
  report_fd = copy_out_of_the_way(report_fd, pipes);
  for (InheritedPipe& pipe : pipes) pipe.fd = copy_out_of_the_way(pipe.fd, pipes);
  if (std::all_of(pipes.begin(), pipes.end(),
                  [](const InheritedPipe& pipe) { return dup2(pipe.fd, pipe.child_fd) >= 0; })) {
    reset_signals(ignores_sigterm);
    // execvp takes the PATH from here.
    std::vector<char*> variables = pointers_to(environment);
    environ = variables.data();
    execvp(argv[0].c_str(), pointers_to(argv).data());
  }
  const int cause = errno;
  (void)write_all(report_fd, std::as_bytes(std::span(&cause, 1)));
  _exit(EXIT_FAILURE);
}

Status await_execution(Pipe report, const std::string& program, Deadline deadline) {
  report.write_end.reset();
  if (!wait_readable(report.read_end.get(), deadline)) {
    return Error{program + " did not start in time"};
  }
  int cause = 0;
  if (read(report.read_end.get(), &cause, sizeof(cause)) <= 0) return {};
  errno = cause;
  const char* remedy = "";
  if (cause == ENOENT) remedy = "check its path, the PATH, and the interpreter that it names";
  if (cause == EACCES) remedy = "make sure that it is a program, with execute permission";
  if (cause == EBADF || cause == EMFILE) remedy = "raise the limit on open files (ulimit -n)";
  return errno_error("cannot run " + program, remedy);
}

bool holds_a_struck_process() {
  const Result<std::vector<std::string>> names = list_directory("/proc");
  return names && std::ranges::any_of(*names, [](const std::string& name) {
           const pid_t pid = std::atoi(name.c_str());
           return pid >= kHolderPid && kill_notes::was_struck(pid);
         });
}

void kill_descendants() {
  // Each round orphans the next generation, which comes to us.
  do {
    const Result<std::vector<std::string>> names = list_directory("/proc");
    if (!names) return;
    for (const std::string& name : *names) {
      const pid_t pid = std::atoi(name.c_str());
      if (pid > 0 && parent_of(name) == getpid()) kill(pid, SIGKILL);
    }
  } while (wait(nullptr) > 0);
}

}  // namespace reprise::init
