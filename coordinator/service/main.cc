// reprise-coordinator: coordinates one launch of a job. Only `reprise run` starts it.
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/tcp.h"
#include "coordinator/service/rpc_service.h"

namespace reprise::coordinator {
namespace {

[[noreturn]] void leave(LaunchEnd end) {
  const Status told = write_all(kNewsFd, std::as_bytes(std::span(&end, 1)));
  _exit(told ? 0 : kExitOurFailure);  // Without destructors, which would wait for a stuck disk.
}

Result<Fd> watch_signals() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, kStopSignal);
  sigaddset(&set, kLauncherGoneSignal);
  Fd fd(signalfd(-1, &set, SFD_CLOEXEC));
  if (!fd) return errno_error("cannot watch signals");
  return fd;
}

Error coordinate(const std::string& plan_file) {
  const std::string encoded = REPRISE_TRY(read_file(plan_file));
  const msg::Plan plan = REPRISE_TRY(msg::decode<msg::Plan>(bytes_of(encoded)));
  allow_most_open_files();
  Fd signals = REPRISE_TRY(watch_signals());
  const std::unique_ptr<JobDriver> driver = REPRISE_TRY(JobDriver::open(plan));
  CoordinatorListener listener = REPRISE_TRY(listen_as_coordinator(
      plan.agents.directory,
      {.host = plan.address.empty() ? host_name() : plan.address,
       .launch = plan.launch,
       .lease = std::chrono::nanoseconds(plan.spans_hosts ? plan.node_timeout_nanoseconds : 0)}));
  REPRISE_TRY(write_all(kNewsFd, bytes_of("\n")));
  const std::optional<uint32_t> silent =
      serve(*driver, plan, std::move(listener), std::move(signals));
  LaunchEnd end = driver->finish();
  end.lost_rank = silent.value_or(end.lost_rank);
  leave(end);
}

}  // namespace
}  // namespace reprise::coordinator

int main(int argc, char** argv) {
  if (argc != 2) {
    reprise::say("the coordinator is started by `reprise run`");
    return reprise::kExitOurFailure;
  }
  // A closed stdout or a file size limit must show as an error, and not end the job.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  reprise::say_line(reprise::coordinator::coordinate(argv[1]).text());
  return reprise::kExitOurFailure;
}
