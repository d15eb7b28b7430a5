#include "cli/chaos/runner.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "checkpoint/catalog/event_log.h"
#include "common/base/files.h"
#include "common/protocol/job_paths.h"
#include "coordinator/probes/trial.h"

namespace reprise::cli::chaos {
namespace {

constexpr std::chrono::seconds kStopLimit{10};
constexpr std::chrono::milliseconds kInterruptPeriod{50};
constexpr std::chrono::minutes kCheckLimit{10};

// A /dev/shm of our own would hide what the job needs from the machine's.
bool needs_machines_memory(const Workspace& workspace, const std::string& program) {
  const auto names_it = [](const std::string& text) {
    return text.find("/dev/shm") != std::string::npos;
  };
  std::error_code error;
  return names_it(workspace.path()) || names_it(program) ||
         names_it(std::filesystem::current_path(error)) ||
         std::ranges::any_of(workspace.command(), names_it);
}

bool has_own_status(const JobHistory& history) {
  return history.ended_as(Outcome::kCompleted) || history.ended_as(Outcome::kFailed);
}

}  // namespace

Runner::Runner(const ChaosFlags& flags, Children& children, Workspace& workspace,
               std::string program)
    : flags_(flags),
      children_(children),
      workspace_(workspace),
      program_(std::move(program)),
      leftovers_(workspace.path(), !needs_machines_memory(workspace, program_)) {}

ChildSpec Runner::spec_for(const RunRequest& request, const RunFolder& folder) const {
  ChildSpec spec{.argv = {program_, "run", "--dir", folder.job(), "--launcher", "mpirun"},
                 .environment = kApartFromTheUsersJob,
                 .death_signal = SIGTERM,
                 .directory = folder.work()};
  spec.environment.push_back("PWD=" + folder.work());
  const auto add = [&](const std::string& name, const std::string& value) {
    spec.argv.insert(spec.argv.end(), {name, value});
  };
  if (flags_.has_ranks) add("-n", flags_.ranks);
  for (const auto& [name, value] : request.options) add(name, value);
  for (const std::string& fault : request.schedule) add("--inject", fault);
  if (flags_.no_probes) spec.argv.emplace_back("--no-probes");
  if (flags_.unprotected) {
    spec.argv.emplace_back("--no-recovery");
  } else {
    if (has_kind(request.schedule, "corrupt")) add("--verify-launches", "1");
    if (has_kind(request.schedule, "node") || request.options.contains("--tier"))
      add("--local-dir", folder.local_tier());
  }
  spec.argv.emplace_back("--");
  std::ranges::copy(workspace_.command(), std::back_inserter(spec.argv));
  return spec;
}

Result<std::optional<int>> Runner::execute(ChildSpec spec, const std::string& input,
                                           const RunFolder& folder, Deadline deadline) {
  const Fd in = REPRISE_TRY(open_file(input, O_RDONLY));
  const Fd nothing = REPRISE_TRY(open_file("/dev/null", O_WRONLY));
  const Fd log = REPRISE_TRY(open_file(folder.log(), O_WRONLY | O_CREAT | O_APPEND));
  spec.descriptors = {
      {STDIN_FILENO, in.get()}, {STDOUT_FILENO, nothing.get()}, {STDERR_FILENO, log.get()}};
  const pid_t child = REPRISE_TRY(children_.start(spec));
  while (!children_.status_of(child) && !children_.stop_asked() && Clock::now() < deadline)
    children_.wait(deadline);
  const std::optional<int> status = children_.status_of(child);
  // At its second SIGINT `run` stops at once, and still clears up.
  for (const Deadline end = Clock::now() + kStopLimit;
       !children_.status_of(child) && Clock::now() < end;) {
    children_.signal(child, SIGINT);
    children_.wait(Clock::now() + kInterruptPeriod);
  }
  return status;
}

Result<bool> Runner::follow_protected(Run& run) const {
  run.fates = fates_in(REPRISE_TRY(read_events(run.folder.job())));
  return run.status == kExitRunAgain && !run.has_own_status;
}

Result<bool> Runner::follow_unprotected(Run& run, RunRequest& request) const {
  const std::vector<Fate> fired = fates_in(REPRISE_TRY(read_events(run.folder.job())));
  // A preempted job is requeued whatever its status.
  const bool again = !fired.empty() && (run.status != request.expected_status ||
                                        std::ranges::any_of(fired, [](const Fate& fate) {
                                          return kind_of(fate.fault) == "preempt";
                                        }));
  for (const Fate& fate : fired) {
    run.fates.push_back({fate.fault, again ? "restart" : "none"});
    const auto planned = std::ranges::find(request.schedule, fate.fault);
    if (planned != request.schedule.end()) request.schedule.erase(planned);
  }
  if (again && rename(run.folder.job().c_str(), run.folder.earlier_job(run.starts++).c_str()) != 0)
    return errno_error("cannot move " + run.folder.job());
  return again;
}

Result<Run> Runner::run(const RunRequest& request) {
  Run run{REPRISE_TRY(workspace_.begin_run())};
  RunRequest rest = request;
  const Deadline began = Clock::now();
  const Deadline deadline = request.limit ? began + *request.limit : Deadline::max();
  // No fault is a reason to start again more than once.
  for (size_t stops = 0; stops <= request.schedule.size(); ++stops) {
    leftovers_.note();
    const std::optional<int> status =
        REPRISE_TRY(execute(spec_for(rest, run.folder), workspace_.input(), run.folder, deadline));
    run.seconds = std::chrono::duration<double>(Clock::now() - began).count();
    const std::string left = REPRISE_TRY(leftovers_.clear(children_));
    if (!left.empty()) run.trouble = "it left behind " + left;
    if (!status) run.trouble = fmt::format("it had not ended after {:.0f} s", run.seconds);
    run.status = status.value_or(kExitOurFailure);
    run.has_own_status = status && has_own_status(REPRISE_TRY(read_history(run.folder.job())));
    const bool again =
        REPRISE_TRY(flags_.unprotected ? follow_unprotected(run, rest) : follow_protected(run));
    if (!again || !run.trouble.empty() || children_.stop_asked()) break;
  }
  for (const Fate& fate : run.fates) {
    if (fate.fault.ends_with("verified=yes") && fate.rung == Fate().rung && run.trouble.empty())
      run.trouble = "verification missed " + fate.fault;
  }
  REPRISE_TRY(workspace_.end_run());
  return run;
}

Result<std::string> Runner::check(const RunFolder& run, const RunFolder& reference,
                                  uint32_t ranks) {
  const JobPaths job(run.job());
  std::string output;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    if (const Result<std::string> text = read_file(job.stdout_file(rank))) output += *text;
  }
  const std::string before = last_words(run);
  const std::string input = run.path + "/stdout";
  REPRISE_TRY(publish_file(input, bytes_of(output)));
  const ChildSpec spec{.argv = {"/bin/sh", "-c", flags_.check},
                       .environment = {"REPRISE_CHAOS_OUTPUT=" + job.output(),
                                       "REPRISE_CHAOS_REFERENCE=" + reference.work()},
                       .directory = run.work()};
  const std::optional<int> status =
      REPRISE_TRY(execute(spec, input, run, Clock::now() + kCheckLimit));
  REPRISE_TRY(children_.end_all());
  if (!status) return fmt::format("--check had not ended after {} minutes", kCheckLimit.count());
  if (status == 0) return std::string();
  const std::string words = last_words(run);
  return fmt::format("--check ended with status {}{}", *status,
                     words == before ? "" : ": " + words);
}

std::string last_words(const RunFolder& folder) {
  const Result<std::string> log = read_file(folder.log());
  std::istringstream lines(log ? *log : "");
  std::string last = "nothing was said";
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.ends_with(" never fired")) continue;
    last = line.substr(line.starts_with("reprise: ") ? line.find(' ') + 1 : 0);
  }
  return last;
}

}  // namespace reprise::cli::chaos
