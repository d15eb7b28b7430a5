#include "coordinator/supervisor/run.h"

#include <filesystem>

#include "checkpoint/catalog/event_log.h"
#include "checkpoint/catalog/profile_files.h"
#include "checkpoint/store/store.h"
#include "common/base/log.h"
#include "common/protocol/job_paths.h"
#include "coordinator/supervisor/device_choice.h"
#include "coordinator/supervisor/input.h"
#include "coordinator/supervisor/job_directory.h"
#include "coordinator/supervisor/launcher.h"
#include "coordinator/supervisor/local_tier.h"
#include "coordinator/supervisor/protection.h"
#include "coordinator/supervisor/report_files.h"
#include "coordinator/supervisor/scratch.h"

namespace reprise {
namespace {

constexpr int kMostLaunchesWithoutProgress = 5;
// Before the second relaunch without progress. It then doubles, so that a passing cause can pass.
constexpr std::chrono::milliseconds kFirstPause{1000};

// What is known to be in order before the job directory is touched.
struct Preflight {
  Installation installation;
  msg::Plan plan;
  std::string program;
  std::string mpirun;
  DeviceChoice device;
  ProtectedParts parts;
};

Result<Preflight> check(const RunFlags& flags) {
  const Installation installation = REPRISE_TRY(Installation::locate());
  Preflight checked{installation};
  checked.plan = REPRISE_TRY(plan_from(flags));
  checked.program = REPRISE_TRY(find_program(flags.command.front()));
  checked.mpirun = REPRISE_TRY(installation.mpirun());
  if (!flags.unprotected) {
    REPRISE_TRY(check_report_files(flags));
    if (!flags.local_directory.empty()) REPRISE_TRY(check_local_directory(flags.local_directory));
    checked.parts.coordinator =
        REPRISE_TRY(installation.part("libexec/reprise/reprise-coordinator"));
    checked.parts.agent = REPRISE_TRY(installation.part("libexec/reprise/reprise-agent"));
    checked.parts.preloads.push_back(
        REPRISE_TRY(installation.part("lib/reprise/libreprise_interceptor.so")));
    if (checked.plan.agents.rank.profile >= msg::ProfileMode::kCalls) {
      checked.parts.preloads.push_back(
          REPRISE_TRY(installation.part("lib/reprise/libreprise_cublas_timing.so")));
    }
  }
  checked.device =
      REPRISE_TRY(choose_device(flags.device, installation, checked.program, checked.plan.ranks));
  checked.plan.agents.rank.cupti =
      flags.levelled && flags.levelled->cupti && checked.device.may_have_cupti;
  if (checked.device.devices < checked.plan.ranks) {
    say("setting {}, so that {} ranks can share {} device(s)", kSharingSettings, checked.plan.ranks,
        checked.device.devices);
  }
  return checked;
}

Launcher launcher_for(const Preflight& checked, const Scratch& scratch) {
  return {checked.mpirun, checked.plan.ranks, scratch.path(), checked.device.environment,
          checked.device.devices < checked.plan.ranks};
}

Result<int> run_unprotected(Children& children, const RunFlags& flags, const Preflight& checked) {
  if (!flags.summary_file.empty() || !flags.verdicts_file.empty()) {
    say("--unprotected observes nothing, so it writes no summary and no verdicts");
  }
  const Scratch scratch = REPRISE_TRY(Scratch::make(checked.plan.ranks));
  return launch_unprotected(children, launcher_for(checked, scratch), flags.command,
                            application_environment(checked.device, {}));
}

// A job without them has no roofline, and its report says so.
void keep_ceilings(Children& children, const RunFlags& flags, const Preflight& checked,
                   const JobIdentity& job, std::optional<Prober>& prober) {
  const msg::ProfileMode mode = checked.plan.agents.rank.profile;
  const bool anew = mode == msg::ProfileMode::kKernels;
  if (!anew && (mode != msg::ProfileMode::kSampled || flags.no_probes)) return;
  if (!prober) {
    Result<Prober> opened = Prober::open(children, checked.installation, checked.device, {});
    if (!opened) return;
    prober = opened.take();
  }
  if (const auto ceilings = prober->ceilings(anew))
    (void)write_ceilings(JobPaths(job.directory), *ceilings);
}

Result<Protection> protect(Children& children, const RunFlags& flags, const Preflight& checked,
                           JobDirectory& directory, const JobHistory& history) {
  const JobIdentity& job = directory.identity();
  const bool has_checkpoints =
      history.committed != 0 || !REPRISE_TRY(Store(JobPaths(job.directory).store()).list()).empty();
  std::optional<Prober> prober;
  Protection protection = REPRISE_TRY(choose_protection(
      children, {checked.installation, checked.device, job, has_checkpoints, !flags.no_probes},
      prober));
  keep_ceilings(children, flags, checked, job, prober);
  if (has_checkpoints) return protection;
  REPRISE_TRY(directory.begin_with(protection.origin));
  return protection;
}

void back_off(Children& children, int fruitless) {
  if (fruitless == 0 || fruitless + 1 == kMostLaunchesWithoutProgress) return;
  const auto pause = kFirstPause * (1 << (fruitless - 1));
  say("relaunching in {} s", pause.count() / 1000);
  for (const Deadline end = Clock::now() + pause; Clock::now() < end && !children.stop_asked();)
    children.wait(end);
}

Result<int> launch_until_ended(Children& children, const Preflight& checked, const JobIdentity& job,
                               const Result<Protection>& protection) {
  if (children.stop_asked()) {
    say("stopped before the job had started; run the same command again");
    return kExitRunAgain;
  }
  if (!protection) return protection.error();
  msg::Plan plan = checked.plan;
  plan.start_nanoseconds = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  plan.agents.criu = protection->criu;
  plan.agents.rank.save = protection->save;
  plan.agents.directory = job.directory;
  plan.agents.command = job.command;
  plan.agents.working_directory = job.working_directory;
  plan.agents.environment = application_environment(checked.device, checked.parts.preloads);

  uint64_t committed = 0;
  for (int fruitless = 0;; ++fruitless) {
    const JobHistory history = REPRISE_TRY(read_history(job.directory));
    if (history.ended_as(Outcome::kCompleted)) return history.end->status;
    if (std::exchange(committed, history.committed) != history.committed) fruitless = 0;
    if (fruitless == kMostLaunchesWithoutProgress) {
      return Error{fmt::format("giving up after {} launches without a new checkpoint", fruitless),
                   "remove the cause given above and run the same command again"};
    }
    std::erase_if(plan.injections, [&](const msg::PlannedInjection& injection) {
      return history.injected.contains(injection.name);
    });

    const Scratch scratch = REPRISE_TRY(Scratch::make(job.ranks));
    plan.agents.scratch = scratch.path();
    const coordinator::LaunchEnd end = REPRISE_TRY(
        launch_protected(children, launcher_for(checked, scratch), checked.parts, plan));
    if (end.outcome != Outcome::kLost) return end.status;
    const JobHistory after = REPRISE_TRY(read_history(job.directory));
    if (after.ended_as(Outcome::kCompleted)) continue;
    const uint64_t restarts = after.rollbacks - history.rollbacks + 1;
    if (plan.limits_restarts && restarts > plan.restarts_left && !children.stop_asked())
      return Error{"--max-restarts allows no more", "the same command resumes the job"};
    plan.restarts_left -= std::min<uint64_t>(restarts, plan.restarts_left);
    if (after.committed == committed) back_off(children, fruitless);
    if (children.stop_asked()) {
      say("stopped without a new checkpoint; the same command resumes from the last one, if any");
      return children.interrupted_twice() ? 128 + SIGINT : kExitRunAgain;
    }
  }
}

void explain_start(const JobHistory& history, const JobIdentity& job, const std::string& here) {
  if (history.ended_as(Outcome::kCompleted)) {
    return say("the job in {} has already finished; add --fresh to run it again", job.directory);
  }
  if (history.ended_as(Outcome::kFailed) && history.committed != 0) {
    say("the last run failed with status {}, and this one resumes it; if the program has been "
        "corrected, add --fresh",
        history.end->status);
  }
  if (job.working_directory != here) {
    say("the job goes on in its own working directory, {}", job.working_directory);
  }
}

void explain_end(const JobHistory& history, const msg::Plan& plan) {
  if (!history.ended_as(Outcome::kCompleted) && !history.ended_as(Outcome::kFailed)) return;
  for (const msg::PlannedInjection& injection : plan.injections) {
    if (!history.injected.contains(injection.name)) say("--inject {} never fired", injection.name);
  }
  if (history.end->status == kExitRunAgain) {
    say("status {} is the job's own, and not Reprise's request to be run again", kExitRunAgain);
  }
}

Result<int> run_protected(Children& children, const RunFlags& flags, const Preflight& checked) {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error);
  if (error) return Error{"cannot find the current directory: " + error.message(), "change to one"};
  JobDirectory directory = REPRISE_TRY(JobDirectory::claim({.directory = flags.directory,
                                                            .program = checked.program,
                                                            .command = flags.command,
                                                            .working_directory = here,
                                                            .ranks = checked.plan.ranks,
                                                            .device = checked.device.name,
                                                            .save = flags.save},
                                                           flags.fresh));
  const JobIdentity& job = directory.identity();
  const JobHistory before = REPRISE_TRY(read_history(job.directory));
  if (!flags.local_directory.empty()) REPRISE_TRY(link_local_tier(job, flags.local_directory));
  explain_start(before, job, here);
  if (before.epoch == 0) REPRISE_TRY(keep_input(JobPaths(job.directory).input()));
  Result<int> status =
      before.ended_as(Outcome::kCompleted)
          ? before.end->status
          : launch_until_ended(children, checked, job,
                               protect(children, flags, checked, directory, before));
  if (before.epoch == 0) warn_of_unread_input();

  const JobHistory history = REPRISE_TRY(read_history(job.directory));
  if (!before.ended_as(Outcome::kCompleted)) explain_end(history, checked.plan);
  // The status of a job that has more to tell is not to be hidden by a report's failure.
  const Status written = write_report_files(flags, job.directory, job.ranks, history);
  if (!written && status && *status == 0) return written.error();
  if (!written) say_line(written.error().text());
  return status;
}

}  // namespace

Result<int> run_job(const RunFlags& flags) {
  Children children = REPRISE_TRY(Children::watch());
  const Preflight checked = REPRISE_TRY(check(flags));
  return flags.unprotected ? run_unprotected(children, flags, checked)
                           : run_protected(children, flags, checked);
}

}  // namespace reprise
