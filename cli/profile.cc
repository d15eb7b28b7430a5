#include "cli/profile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "checkpoint/catalog/event_log.h"
#include "cli/report/levelled.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/protocol/job_paths.h"
#include "coordinator/supervisor/installation.h"
#include "coordinator/supervisor/run.h"

namespace reprise::cli {
namespace {

constexpr uint64_t kCheckpoints = 6;
constexpr const char* kOtherDirectory = "name another directory with --dir";

// Makes one of our descriptors a copy of another, while it lives.
class Redirection {
 public:
  Redirection(int ours, int other) : ours_(ours), before_(fcntl(ours, F_DUPFD_CLOEXEC, 3)) {
    dup2(other, ours);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() { dup2(before_.get(), ours_); }

 private:
  int ours_;
  Fd before_;
};

Result<Fd> claim(const std::string& directory) {
  if (read_job_identity(directory))
    return Error{directory + " holds a job",
                 "see `reprise report` for its profile, or " + std::string(kOtherDirectory)};
  if (const Status made = make_directories(directory); !made)
    return Error{made.error().cause, kOtherDirectory};
  Result<Fd> lock = open_file(directory, O_RDONLY | O_DIRECTORY);
  if (!lock) return Error{lock.error().cause, kOtherDirectory};
  if (flock(lock->get(), LOCK_EX | LOCK_NB) != 0)
    return Error{directory + " is in use", kOtherDirectory};
  const bool repeats = holds_a_profile(directory);
  REPRISE_TRY(mark_profile(directory, false));
  if (!repeats) return lock;
  for (const LevelledRun& run : kLevelledRuns)
    REPRISE_TRY(remove_tree(run_directory(directory, run)));
  REPRISE_TRY(remove_tree(run_directory(directory, kCheckpointRun)));
  return lock;
}

// Our stdout is the report's. Later runs repeat the first, with its input and without its output.
Result<int> run_once(const ProfileFlags& flags, RunFlags run, const LevelledRun& level) {
  run.directory = run_directory(flags.run.directory, level);
  run.levelled->mode = level.mode;
  run.levelled->cupti = level.mode == msg::ProfileMode::kKernels && flags.kernel_times == "auto";
  if (&level == &kLevelledRuns.front()) {
    const Redirection output(STDOUT_FILENO, STDERR_FILENO);
    return run_job(run);
  }
  const Fd nothing = REPRISE_TRY(open_file("/dev/null", O_RDWR));
  const Result<Fd> kept = open_file(
      JobPaths(run_directory(flags.run.directory, kLevelledRuns.front())).input(), O_RDONLY);
  const Redirection input(STDIN_FILENO, kept ? kept->get() : nothing.get());
  const Redirection output(STDOUT_FILENO, nothing.get());
  return run_job(run);
}

// An odd number of launches moves the cut along most steps.
std::string period_for(const JobHistory& first, uint32_t ranks) {
  const uint64_t launches = first.launches.total / ranks / (kCheckpoints + 1);
  if (launches != 0) return fmt::format("{}launches", launches | 1);
  return fmt::format("{:.0f}ms", 1 + 1e3 * first.run_seconds / (kCheckpoints + 1));
}

Result<int> run_all(const ProfileFlags& flags, std::chrono::nanoseconds limit) {
  const std::string& directory = flags.run.directory;
  RunFlags run = flags.run;
  run.fresh = true;
  run.every = "100000h";
  run.levelled = {.limit = limit};
  size_t number = 0;
  for (const LevelledRun& level : kLevelledRuns) {
    ++number;
    say("run {} of {}: {}", number, kLevelledRuns.size() + 1,
        number == 1 ? "nothing is recorded" : fmt::format("down to the level of {}", level.name));
    if (const int status = REPRISE_TRY(run_once(flags, run, level)); status != 0) return status;
    run.device = REPRISE_TRY(read_job_identity(run_directory(directory, level))).device;
  }
  const std::string first = run_directory(directory, kLevelledRuns.front());
  run.every = !flags.run.every.empty() ? flags.run.every
                                       : period_for(REPRISE_TRY(read_history(first)),
                                                    REPRISE_TRY(read_job_identity(first)).ranks);
  run.levelled->limit = 3 * limit;
  say("run {0} of {0}: with --every {1}", number + 1, run.every);
  const int status = REPRISE_TRY(run_once(flags, run, kCheckpointRun));
  // Only what they cost is wanted of them.
  REPRISE_TRY(remove_tree(JobPaths(run_directory(directory, kCheckpointRun)).store()));
  return status;
}

}  // namespace

Result<int> profile_command(const ProfileFlags& flags) {
  const Result<std::chrono::nanoseconds> limit = parse_duration(flags.limit);
  if (!limit) return limit.error().within("--for");
  if (limit->count() == 0) return Error{"--for 0 leaves no time to run", "write it like 30s or 5m"};
  if (flags.kernel_times != "auto" && flags.kernel_times != "events")
    return Error{"--kernel-times " + flags.kernel_times + ": unknown value",
                 "use one of auto, events"};
  if (flags.run.command.empty())
    return Error{"no command to profile",
                 "put it after `--`, as in: reprise profile -n 4 -- ./train"};
  REPRISE_TRY(plan_from(flags.run));
  REPRISE_TRY(find_program(flags.run.command.front()));
  const Fd lock = REPRISE_TRY(claim(flags.run.directory));
  REPRISE_TRY(check_report_flags(flags.run.directory, flags.report));

  if (const int status = REPRISE_TRY(run_all(flags, *limit)); status != 0) {
    say("that run ended with status {}, so there is no profile", status);
    return status;
  }
  REPRISE_TRY(mark_profile(flags.run.directory, true));
  return report(flags.run.directory, flags.report);
}

}  // namespace reprise::cli
