#include "checkpoint/process/init/application.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "checkpoint/process/init/system.h"
#include "common/base/random.h"

namespace reprise::init {
namespace {

constexpr uint64_t kSpreadOfPids = 30'000;  // Below every kernel's limit.

[[noreturn]] void become_holder(const InitRequest& request, bool isolated, int report_fd) {
  // CRIU wants the session's leader in the image. Without it, init's group is the one to kill.
  if (isolated) setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // The driver names a socket by the process id and by a number that namespaces use again.
  if (isolated) (void)set_last_pid(static_cast<pid_t>(kHolderPid + random_u64() % kSpreadOfPids));
  const pid_t application = fork();
  // Without the right to trace, a process that has fewer capabilities than init cannot reach the
  // shelf through it.
  if (application == 0 && request.keeps_user && prctl(PR_CAPBSET_READ, CAP_SYS_PTRACE) == 1)
    prctl(PR_CAPBSET_DROP, CAP_SETUID);
  if (application == 0) execute(request.argv, request.environment, request.pipes, report_fd);
  if (application > 0) {
    REPRISE_CHECK(close_all_but({report_fd}).ok());
    fcntl(report_fd, F_SETFD, 0);
    const std::string program = request.runtime + kHolderProgram;
    execl(program.c_str(), program.c_str(), std::to_string(application).c_str(),
          std::to_string(report_fd).c_str(), nullptr);
  }
  const int cause = errno;
  (void)write_all(report_fd, std::as_bytes(std::span(&cause, 1)));
  _exit(EXIT_FAILURE);
}

}  // namespace

Status go_home(const InitRequest& request) {
  return chdir(request.home.c_str()) == 0 ? Status() : errno_error("cannot enter " + request.home);
}

Result<pid_t> start_application(const InitRequest& request, bool isolated) {
  const std::string& directory = request.working_directory;
  if (!directory.empty() && chdir(directory.c_str()) != 0) {
    return errno_error("cannot enter " + directory, "run from a directory that every node has");
  }
  // The application may look for its shelf at once.
  const Fd its_own = REPRISE_TRY(open_file(".", O_PATH));
  if (isolated) REPRISE_TRY(go_home(request));
  if (isolated) REPRISE_TRY(set_last_pid(kHolderPid - 1));
  Pipe report = REPRISE_TRY(make_pipe());
  const pid_t holder = fork();
  if (holder < 0) return errno_error("cannot start a process");
  if (holder == 0) REPRISE_CHECK(fchdir(its_own.get()) == 0);
  if (holder == 0) become_holder(request, isolated, report.write_end.get());
  REPRISE_TRY(await_execution(std::move(report), request.argv[0], request.deadline));
  return holder;
}

}  // namespace reprise::init
