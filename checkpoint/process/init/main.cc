// reprise-init SOCKET END_PIPE: the first process of an application's tree. It serves one
// ProcessTree (see init_protocol.h), and takes the tree with it when it goes.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "checkpoint/process/init/application.h"
#include "checkpoint/process/init/criu_run.h"
#include "checkpoint/process/init/sweeper.h"
#include "checkpoint/process/init/system.h"
#include "common/base/log.h"

namespace reprise::init {
namespace {

// Above the standard descriptors, and closed on exec.
Fd adopt(int inherited) { return Fd(fcntl(inherited, F_DUPFD_CLOEXEC, 3)); }

class Init {
 public:
  Init(int socket, int end_pipe) : socket_(adopt(socket)), end_pipe_(adopt(end_pipe)) {}

  void run() {
    // Should the owner die before this, the socket's end tells of it.
    if (isolated_) prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Result<InitRequest> first = receive_request(socket_.get());
    if (!first) return;
    const Status begun = begin(first.take());
    const bool answered = send_reply(socket_.get(), begun ? InitReply(0) : begun.error()).ok();
    const std::optional<int> status = begun && answered ? serve() : std::nullopt;
    if (status) (void)write_all(end_pipe_.get(), std::as_bytes(std::span(&*status, 1)));
    if (!isolated_) kill_descendants();
  }

 private:
  // Leaves open only what is ours, `pipes` under new numbers, `input` and /dev/null. Those are
  // opened here because CRIU cannot dump a file from another mount namespace.
  Result<std::vector<Fd>> tidy_descriptors(std::vector<InheritedPipe>& pipes,
                                           const std::string& input) {
    std::vector<Fd> adopted;
    std::vector<int> kept{socket_.get(), end_pipe_.get()};
    for (InheritedPipe& pipe : pipes) {
      pipe.fd = adopted.emplace_back(adopt(pipe.fd)).get();
      if (pipe.fd < 0) return errno_error("cannot pass a pipe to the application");
      kept.push_back(pipe.fd);
    }
    REPRISE_TRY(close_all_but(kept));
    for (int fd = 0; fd < 3; ++fd) {
      const std::string path = fd == 0 ? input : "/dev/null";
      if (open(path.c_str(), fd == 0 ? O_RDONLY : O_WRONLY) != fd) {
        return errno_error("cannot open " + path);
      }
    }
    return adopted;
  }

  Status begin(InitRequest request) {
    const std::vector<Fd> pipes = REPRISE_TRY(tidy_descriptors(request.pipes, request.input));
    signal(SIGCHLD, SIG_DFL);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signals_.reset(signalfd(-1, &child, SFD_CLOEXEC));
    if (!signals_) return errno_error("cannot watch for signals");
    if (isolated_) scratch_ = REPRISE_TRY(mount_private_file_systems());
    if (isolated_) REPRISE_TRY(clocks_.publish());
    if (request.verb == InitRequest::Verb::kStart) {
      holder_ = REPRISE_TRY(start_application(request, isolated_));
      return {};
    }
    REPRISE_TRY(go_home(request));
    REPRISE_TRY(clocks_.load(request.image_dir));
    REPRISE_TRY(run_criu(request, scratch_.get(), signals_.get()));
    return set_last_pid(request.last_pid);
  }

  void thaw() {
    REPRISE_CHECK(isolated_);
    clocks_.start();
    kill(-1, SIGCONT);  // Every process of the namespace but this one.
  }

  // Returns the application's wait status, or nothing if the owner left first.
  std::optional<int> serve() {
    if (isolated_) sweeper_.start();
    for (;;) {
      int status = 0;
      for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        // A parent that has not waited may have failed for a child's death, or have taken the end
        // of its pipe for the end of its output.
        if (ended == holder_) return isolated_ && holds_a_struck_process() ? SIGKILL : status;
      }
      std::array<pollfd, 3> events{
          {{signals_.get(), POLLIN}, {socket_.get(), POLLIN}, {sweeper_.fd(), POLLIN}}};
      poll(events.data(), events.size(), sweeper_.timeout_ms());
      sweeper_.sweep_if_due();
      signalfd_siginfo ignored{};
      if (events[0].revents != 0 && read(signals_.get(), &ignored, sizeof(ignored)) > 0) continue;
      if (events[1].revents != 0 && !answer()) return std::nullopt;
    }
  }

  Status answer() {
    const InitRequest request = REPRISE_TRY(receive_request(socket_.get()));
    if (request.verb == InitRequest::Verb::kThaw) {
      thaw();
      return {};
    }
    InitReply dumped = dump(request);
    // Every restore of such an image would end as the tree now does.
    if (holds_a_struck_process()) {
      kill(holder_, SIGKILL);
      dumped = Error{"a process of the application was killed", "", Error::Next::kGiveUp};
    }
    return send_reply(socket_.get(), dumped);
  }

  InitReply dump(const InitRequest& request) {
    clocks_.stop();
    InitReply last_pid = run_criu(request, scratch_.get(), signals_.get());
    if (last_pid) {
      REPRISE_TRY(clocks_.save(request.image_dir));
    } else {
      clocks_.start();
    }
    return last_pid;
  }

  const bool isolated_ = getpid() == 1;
  Fd socket_;
  Fd end_pipe_;
  Fd signals_;
  Fd scratch_;
  Sweeper sweeper_;
  TreeClocks clocks_;
  pid_t holder_ = kHolderPid;
};

}  // namespace
}  // namespace reprise::init

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == reprise::kIdleArgument) {
    for (;;) pause();
  }
  if (argc != 3) {
    reprise::say("this program is a part of `reprise run`, and of no use alone");
    return EXIT_FAILURE;
  }
  reprise::init::Init(std::atoi(argv[1]), std::atoi(argv[2])).run();
  return EXIT_SUCCESS;
}
