// reprise-holder APPLICATION REPORT_FD: the root of a tree's image. It adopts orphans, and ends as
// its child APPLICATION does. It starts as a subreaper, with every signal blocked.
//
// It is a program apart from init so that an image maps nothing of Reprise but the job's runtime.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "common/base/kill_notes.h"
#include "common/base/log.h"

namespace {

[[noreturn]] void end_like(int status) {
  if (WIFSIGNALED(status)) {
    prctl(PR_SET_DUMPABLE, 0);  // The application's core file is the one to keep.
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    raise(WTERMSIG(status));
    raise(SIGKILL);
  }
  _exit(WEXITSTATUS(status));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    reprise::say("this program is a part of `reprise run`, and of no use alone");
    return EXIT_FAILURE;
  }
  const pid_t application = std::atoi(argv[1]);
  // Only now, because a dump may follow at once, and the loader has had files open.
  close(std::atoi(argv[2]));
  for (;;) {
    siginfo_t ended{};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) != 0 && errno != EINTR) std::abort();
    if (ended.si_pid == 0) continue;
    if (ended.si_pid != application && reprise::kill_notes::was_struck(ended.si_pid))
      raise(SIGKILL);
    int status = 0;
    if (waitpid(ended.si_pid, &status, 0) == application) end_like(status);
  }
}
