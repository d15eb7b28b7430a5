#include "checkpoint/process/init/criu_run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>

#include "checkpoint/process/init/system.h"
#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise::init {
namespace {

constexpr const char* kLogName = "criu.log";
constexpr const char* kShim = "/libreprise_criu_shim.so";

std::vector<std::string> command_line(const InitRequest& request, const std::string& scratch) {
  std::vector<std::string> argv = request.argv;
  argv.insert(argv.end(),
              {"--no-default-config", "--leave-stopped", "--file-locks", "--manage-cgroups=ignore",
               // Its own way with connections takes root, and the same addresses at the restore.
               "--tcp-close", "--skip-in-flight",
               // For root too: only in this mode does CRIU let us say where it keeps what it learns
               // of the kernel, which takes longer than a small dump.
               "--unprivileged", "--work-dir", scratch, "--log-file", kLogName,
               // Its CUDA plugin would checkpoint and restore the driver behind our back.
               "--libdir", scratch + "/no-plugins"});
  if (request.verb == InitRequest::Verb::kDump) {
    argv.insert(argv.end(), {"--ghost-limit=1G", "--tree", std::to_string(kHolderPid), "dump"});
  } else {
    argv.insert(argv.end(), {"--restore-detached", "restore"});
  }
  return argv;
}

// The cause is among the last errors. Earlier ones are from probing the kernel, and harmless.
std::string quote_log(const std::string& path) {
  constexpr size_t kQuotedLines = 3;
  const Result<std::string> log = read_file(path);
  std::istringstream lines(log ? *log : "");
  std::vector<std::string> errors;
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (!has("Error (") || has("FAILED") || has("RLIMIT_NOFILE") || has("exited, status")) continue;
    if (errors.size() == kQuotedLines) errors.erase(errors.begin());
    errors.push_back(line.substr(line.find("Error (")));
  }
  return errors.empty() ? "it has logged no error" : fmt::format("{}", fmt::join(errors, " | "));
}

// CRIU says why it failed only in words.
Error with_remedy(const std::string& cause) {
  const auto has = [&](const char* text) { return cause.find(text) != std::string::npos; };
  if (has("service_fd_base"))
    return {cause, "raise the hard limit on open files (ulimit -Hn) to 2048"};
  if (has("seccomp"))
    return {cause, "CRIU works under no seccomp filter: start the container without one"};
  if (has("has bad build-ID") || has("has bad size") || has("has bad mode"))
    return {cause, kChangedFileRemedy, Error::Next::kMendSurroundings};
  if (has("criu/sockets.c") || has("criu/sk-")) {
    return {cause,
            "the application has a socket open that is not TCP and leads outside its rank; have it "
            "close that when it is not using it"};
  }
  return {cause};
}

// CRIU keeps its own descriptors above the application's highest. It raises the soft limit only
// together with the hard one, which it may not do.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool holds_a_dead_process(pid_t criu) {
  const Result<std::vector<std::string>> names = list_directory("/proc");
  return names && std::ranges::any_of(*names, [&](const std::string& name) {
           if (std::atoi(name.c_str()) == 0) return false;
           const Result<std::string> status = read_file("/proc/" + name + "/status");
           return status && status->find("State:\tZ") != std::string::npos &&
                  status->find(fmt::format("TracerPid:\t{}\n", criu)) != std::string::npos;
         });
}

Result<int> wait_status(pid_t criu, int signal_fd, Deadline deadline) {
  constexpr auto kLookPeriod = std::chrono::milliseconds(500);
  int status = 0;
  for (bool held_dead = false; waitpid(criu, &status, WNOHANG) == 0;) {
    signalfd_siginfo ignored{};
    if (wait_readable(signal_fd, std::min(deadline, Clock::now() + kLookPeriod)) &&
        read(signal_fd, &ignored, sizeof(ignored)) > 0) {
      continue;
    }
    if (Clock::now() >= deadline) return Error{"it did not end in time"};
    // CRIU waits for ever for a process that is killed while it holds its other threads.
    const bool holds_dead = holds_a_dead_process(criu);
    if (std::exchange(held_dead, holds_dead) && holds_dead)
      return Error{"a process died meanwhile"};
  }
  return status;
}

}  // namespace

Result<pid_t> run_criu(const InitRequest& request, int scratch_fd, int signal_fd) {
  const std::string scratch = fmt::format("/proc/1/fd/{}", scratch_fd);
  const std::string log = fmt::format("{}/{}", scratch, kLogName);
  REPRISE_TRY(make_directories(scratch + "/no-plugins"));
  REPRISE_TRY(remove_tree(log));
  std::vector<std::string> environment{"XDG_RUNTIME_DIR=" + scratch,
                                       "PATH=/usr/sbin:/usr/bin:/sbin:/bin"};
  Fd shim;  // Its own path may have a space in it, which LD_PRELOAD cannot hold.
  if (request.verb == InitRequest::Verb::kDump) {
    const std::string own = REPRISE_TRY(read_link("/proc/self/exe"));
    shim = REPRISE_TRY(open_file(own.substr(0, own.rfind('/')) + kShim, O_RDONLY));
    environment.push_back(fmt::format("LD_PRELOAD=/proc/1/fd/{}", shim.get()));
  }
  Pipe report = REPRISE_TRY(make_pipe());
  const pid_t criu = fork();
  if (criu < 0) return errno_error("cannot start CRIU");
  if (criu == 0) {
    raise_descriptor_limit();
    // A scheduler's SIGTERM to every process is when a dump matters most.
    execute(command_line(request, scratch), environment, request.pipes, report.write_end.get(),
            request.verb == InitRequest::Verb::kDump);
  }
  const Status executed = await_execution(std::move(report), request.argv[0], request.deadline);
  const Result<int> status =
      executed ? wait_status(criu, signal_fd, request.deadline) : executed.error();
  const char* verb = request.verb == InitRequest::Verb::kDump ? "dump" : "restore";
  if (!status) {
    kill(criu, SIGKILL);
    (void)wait_status(criu, signal_fd, Clock::now() + std::chrono::seconds(5));
    return status.error().within(fmt::format("CRIU could not {} the application", verb));
  }
  if (*status == 0) return criu;
  return with_remedy(quote_log(log))
      .within(fmt::format("CRIU could not {} the application ({} {} {})", verb, request.argv[0],
                          WIFEXITED(*status) ? "exited with" : "died by signal",
                          WIFEXITED(*status) ? WEXITSTATUS(*status) : WTERMSIG(*status)));
}

}  // namespace reprise::init
