#include "coordinator/supervisor/attendance.h"

#include <unistd.h>

#include "checkpoint/catalog/event_log.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/tcp.h"
#include "common/protocol/rpc/coordinator_address.h"
#include "common/protocol/run_claim.h"

namespace reprise {
namespace {

using coordinator::LaunchEnd;

constexpr std::chrono::seconds kListenLimit{120};
constexpr std::chrono::seconds kLauncherExitLimit{5};
constexpr std::chrono::milliseconds kLookPeriod{500};
// A coordinator looks at its claim every second.
constexpr std::chrono::seconds kTimeToNotice{2};
constexpr int kMostTakeoversInAMinute = 5;

bool is_stopped(pid_t process) {
  const Result<std::string> status = read_file(fmt::format("/proc/{}/status", process));
  return status && status->find("\nState:\tT") != std::string::npos;
}

class Attendance {
 public:
  Attendance(Children& children, const ProtectedParts& parts, const msg::Plan& plan,
             const std::string& scratch)
      : children_(children), parts_(parts), plan_(plan), plan_file_(scratch + "/plan") {}

  // Nothing if its agents may still be running.
  Result<std::optional<LaunchEnd>> run(const Launcher& launcher, bool& launched) {
    const JobHistory before = REPRISE_TRY(read_history(plan_.agents.directory));
    REPRISE_TRY(start_coordinator(plan_));
    if (!REPRISE_TRY(await_listening())) return std::optional(end_of_silent_coordinator());
    ChildSpec spec = REPRISE_TRY(launcher.spec({parts_.agent, plan_.agents.directory}));
    spec.descriptors[STDOUT_FILENO] = STDERR_FILENO;  // Our stdout is the application's alone.
    spec.blocked_signals = {SIGTERM};                 // At which mpirun would kill its ranks.
    launcher_ = REPRISE_TRY(children_.start(spec));
    launched = true;

    for (;;) {
      attend();
      if (!children_.status_of(coordinator_)) return std::optional<LaunchEnd>();
      if (LaunchEnd end; read(news_.get(), &end, sizeof end) == sizeof end) {
        if (end.outcome != Outcome::kLost || launcher.is_remote())
          children_.wait_for(launcher_, Clock::now() + kLauncherExitLimit);
        return std::optional(end);
      }
      if (has_lost_claim(plan_.agents.directory, plan_.claim)) return Error{kOustedText};
      say("the coordinator has gone, with status {}", *children_.status_of(coordinator_));
      const JobHistory now = REPRISE_TRY(read_history(plan_.agents.directory));
      if (now.end && now.last_unix_seconds != before.last_unix_seconds)
        return std::optional(LaunchEnd{now.end->outcome, now.end->status});
      if (children_.status_of(launcher_) || !may_take_over()) return std::optional<LaunchEnd>();
      msg::Plan plan = plan_;
      plan.restarts_left -=
          std::min<uint64_t>(plan.restarts_left, now.rollbacks - before.rollbacks);
      REPRISE_TRY(start_coordinator(plan));
      if (!REPRISE_TRY(await_listening())) return std::optional<LaunchEnd>();
    }
  }

 private:
  Status start_coordinator(const msg::Plan& plan) {
    REPRISE_TRY(publish_file(plan_file_, msg::encode(plan)));
    Pipe news = REPRISE_TRY(make_pipe());
    coordinator_ = REPRISE_TRY(children_.start(
        {.argv = {parts_.coordinator, plan_file_},
         .blocked_signals = {coordinator::kStopSignal, coordinator::kLauncherGoneSignal},
         .descriptors = {{coordinator::kNewsFd, news.write_end.get()}}}));
    news_ = std::move(news.read_end);
    return {};
  }

  // False if the coordinator has ended instead.
  Result<bool> await_listening() {
    const Deadline deadline = Clock::now() + kListenLimit;
    while (!wait_readable(news_.get(), Clock::now())) {
      if (children_.interrupted_twice()) return false;
      if (Clock::now() >= deadline)
        return Error{fmt::format("the coordinator did not start within {} s", kListenLimit.count()),
                     "check that the job directory's disk answers, and run the same command again"};
      children_.wait(deadline, news_.get());
    }
    char byte = 0;
    return read(news_.get(), &byte, 1) == 1;
  }

  // With that status it has said why, and another would say the same.
  LaunchEnd end_of_silent_coordinator() {
    children_.wait_for(coordinator_, Clock::now() + kLauncherExitLimit);
    return {children_.status_of(coordinator_) == kExitOurFailure ? Outcome::kRefused
                                                                 : Outcome::kLost};
  }

  // Until the coordinator has ended. It has the deadlines of a running job.
  void attend() {
    const std::chrono::nanoseconds patience(plan_.node_timeout_nanoseconds / 4);
    bool told_stop = false;
    bool told_gone = false;
    Clock::duration stopped{};
    while (!children_.status_of(coordinator_) && !children_.interrupted_twice()) {
      if (children_.stop_asked() && !std::exchange(told_stop, true))
        children_.signal(coordinator_, coordinator::kStopSignal);
      if (children_.status_of(launcher_) && !std::exchange(told_gone, true))
        children_.signal(coordinator_, coordinator::kLauncherGoneSignal);
      // Counted in looks, since we may have been suspended along with it.
      stopped = is_stopped(coordinator_) ? stopped + kLookPeriod : Clock::duration{};
      if (stopped > std::max<Clock::duration>(patience, kLookPeriod))
        children_.signal(coordinator_, SIGKILL);
      children_.wait(Clock::now() + kLookPeriod);
    }
  }

  bool may_take_over() {
    const Deadline now = Clock::now();
    std::erase_if(takeovers_, [&](Deadline at) { return at < now - std::chrono::minutes(1); });
    takeovers_.push_back(now);
    return takeovers_.size() <= kMostTakeoversInAMinute;
  }

  Children& children_;
  const ProtectedParts& parts_;
  const msg::Plan& plan_;
  const std::string plan_file_;
  pid_t coordinator_ = 0;
  pid_t launcher_ = 0;
  Fd news_;
  std::vector<Deadline> takeovers_;
};

}  // namespace

Result<LaunchEnd> launch_protected(Children& children, const Launcher& launcher,
                                   const ProtectedParts& parts, const msg::Plan& plan,
                                   bool& launched) {
  const auto end = Attendance(children, parts, plan, launcher.scratch).run(launcher, launched);
  REPRISE_TRY(children.end_all());
  if (has_lost_claim(plan.agents.directory, plan.claim)) return Error{kOustedText};
  // Otherwise the file stays, for the next launch to outwait.
  if ((end && *end) || !launcher.is_remote())
    unlink(coordinator_address_file(plan.agents.directory).c_str());
  if (!end) return end.error();
  return end->value_or(LaunchEnd{});
}

void outwait_earlier_launch(Children& children, const std::string& job_directory) {
  const Result<CoordinatorAddress> earlier = read_coordinator_address(job_directory);
  if (!earlier || (!earlier->spans_hosts() && earlier->host == host_name())) return;
  const std::chrono::nanoseconds time = earlier->lease + kTimeToNotice;
  say("the last launch left no word of its end: waiting {} s, by when its ranks are gone",
      std::chrono::ceil<std::chrono::seconds>(time).count());
  children.sleep_unless_stopped(Clock::now() + time);
}

}  // namespace reprise
