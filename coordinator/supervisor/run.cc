#include "coordinator/supervisor/run.h"

#include <sys/stat.h>

#include <filesystem>

#include "analysis/binary/disassembler.h"
#include "checkpoint/catalog/event_log.h"
#include "checkpoint/catalog/profile_files.h"
#include "checkpoint/store/store.h"
#include "common/base/install_prefix.h"
#include "common/base/log.h"
#include "common/base/scratch.h"
#include "common/base/tcp.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/run_claim.h"
#include "coordinator/supervisor/casting.h"
#include "coordinator/supervisor/device_choice.h"
#include "coordinator/supervisor/input.h"
#include "coordinator/supervisor/installation.h"
#include "coordinator/supervisor/job_directory.h"
#include "coordinator/supervisor/job_runtime.h"
#include "coordinator/supervisor/launches.h"
#include "coordinator/supervisor/local_tier.h"
#include "coordinator/supervisor/meeting.h"
#include "coordinator/supervisor/protection.h"
#include "coordinator/supervisor/report_files.h"

namespace reprise {
namespace {

using coordinator::LaunchEnd;

// What is known to be in order before the job directory is touched.
struct Preflight {
  Cast cast;
  msg::Plan plan;
  std::string program;
  std::optional<Site> site;
  DeviceChoice device;
  ProtectedParts parts;
};

// Each agent finds its own, but this host's stands for all.
Status check_disassembler(msg::RankSettings& settings, bool leads) {
  if (settings.listing == msg::ListingChoice::kPtx) return {};
  const Result<binary::Disassembler> found = binary::Disassembler::find();
  if (found) {
    settings.disassembler = found->version();
  } else if (settings.listing == msg::ListingChoice::kSass) {
    return Error{"--analysis sass cannot read machine code: " + found.error().cause,
                 found.error().remedy + "; or use --analysis ptx"};
  } else if (leads) {
    say_line(binary::without_disassembler(found.error()).text());
  }
  return {};
}

Status check_is_no_launcher(const std::string& program) {
  std::filesystem::path file = std::filesystem::path(program).filename();
  if (file.extension() == ".openmpi") file.replace_extension();
  const std::string name = file;
  if (name != "mpirun" && name != "mpiexec" && name != "orterun" && name != "srun") return {};
  return Error{fmt::format("the command starts with {}, whose place `reprise run` takes", name),
               "give the program alone, as in `reprise run -n 4 -- ./train`"};
}

// Under another launcher, rank 0 speaks for all.
Result<Preflight> check(Children& children, RunFlags flags,
                        const std::optional<OuterLaunch>& outer) {
  const bool leads = !outer || outer->rank == 0;
  Preflight checked;
  REPRISE_TRY(plan_from(flags));
  checked.program = REPRISE_TRY(find_program(flags.command.front()));
  REPRISE_TRY(check_is_no_launcher(checked.program));
  checked.cast = Cast::of(flags, outer.has_value(), !leads);
  flags.ranks = checked.cast.ranks;
  checked.plan = REPRISE_TRY(plan_from(flags));
  const std::string rank_program = REPRISE_TRY(find_program(checked.cast.command.front()));
  Site& site =
      checked.site.emplace(REPRISE_TRY(Site::survey(children, flags, outer, checked.plan)));
  if (!flags.unprotected) {
    if (leads) REPRISE_TRY(check_report_files(flags));
    if (leads && !flags.local_directory.empty())
      REPRISE_TRY(check_local_directory(flags.local_directory));
    REPRISE_TRY(check_disassembler(checked.plan.agents.rank, leads));
    checked.parts.coordinator = REPRISE_TRY(installed_part("libexec/reprise/reprise-coordinator"));
    checked.parts.agent = REPRISE_TRY(installed_part("libexec/reprise/reprise-agent"));
    REPRISE_TRY(installed_part(std::string(kRuntimeFolder) + kInterceptor));
  }
  checked.device =
      REPRISE_TRY(choose_device(flags.device, rank_program, checked.plan.ranks, !leads));
  checked.plan.agents.rank.cupti =
      flags.levelled && flags.levelled->cupti && checked.device.may_have_cupti;
  std::ranges::copy(checked.device.environment, std::back_inserter(site.launcher.environment));
  std::ranges::copy(checked.cast.settings(), std::back_inserter(site.launcher.environment));
  site.launcher.shares_devices = checked.device.devices < site.ranks_on_a_host;
  if (site.launcher.shares_devices && leads) {
    say("setting {}, so that {} ranks can share {} device(s)", kSharingSettings,
        site.ranks_on_a_host, checked.device.devices);
  }
  return checked;
}

// torchrun ends with 1, however a worker has failed.
int status_of_failure(const Preflight& checked, int status) {
  return checked.cast.replaces_torchrun && status != 0 ? 1 : status;
}

Result<int> run_unprotected(Children& children, const RunFlags& flags, const Preflight& checked,
                            const std::optional<OuterLaunch>& outer) {
  if (!flags.summary_file.empty() || !flags.verdicts_file.empty()) {
    say("--unprotected observes nothing, so it writes no summary and no verdicts");
  }
  const Scratch scratch = REPRISE_TRY(Scratch::make(checked.site->ranks_on_a_host));
  Launcher launcher = checked.site->launcher;
  launcher.hosts = checked.site->hosts.host_of_each_rank();
  launcher.scratch = scratch.path();
  std::vector<std::string> command = checked.cast.command;
  if (!checked.cast.rank_variables.empty()) {
    const std::string program = REPRISE_TRY(installed_part("libexec/reprise/reprise-rank"));
    const MeetingPoint point = outer ? infer_meeting_point(*outer)
                                     : REPRISE_TRY(find_meeting_point(children, launcher, program));
    command.insert(command.begin(), {program, point.text()});
  }
  const std::vector<std::string> settings = REPRISE_TRY(
      unprotected_environment(checked.device, launcher.hosts.empty() ? scratch.path() : ""));
  const int status = REPRISE_TRY(launch_unprotected(children, launcher, command, settings));
  return children.stop_asked() ? status : status_of_failure(checked, status);
}

// A job without them has no roofline, and its report says so.
void keep_ceilings(Children& children, const RunFlags& flags, const Preflight& checked,
                   const JobIdentity& job, std::optional<Prober>& prober) {
  const msg::ProfileMode mode = checked.plan.agents.rank.profile;
  const bool anew = mode == msg::ProfileMode::kKernels;
  if (!anew && (mode != msg::ProfileMode::kSampled || flags.no_probes)) return;
  if (!prober) {
    Result<Prober> opened = Prober::open(children, checked.device, {});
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
      children, {checked.device, job, has_checkpoints, !flags.no_probes}, prober));
  keep_ceilings(children, flags, checked, job, prober);
  if (!protection.criu.empty()) {
    protection.runtime = REPRISE_TRY(
        provide_runtime(JobPaths(job.directory), checked.device.folder, has_checkpoints));
  }
  if (has_checkpoints) return protection;
  REPRISE_TRY(directory.begin_with(protection.origin));
  return protection;
}

Result<LaunchEnd> launch(Children& children, const RunFlags& flags, Preflight& checked,
                         JobDirectory& directory, const JobHistory& history, bool& launched) {
  const JobIdentity& job = directory.identity();
  msg::Plan plan = checked.plan;
  plan.claim = REPRISE_TRY(claim_job(job.directory));
  const Result<Protection> protection =
      flags.no_recovery ? Protection{} : protect(children, flags, checked, directory, history);
  if (children.stop_asked()) {
    say("stopped before the job had started; run the same command again");
    return LaunchEnd{Outcome::kStopped, kExitRunAgain, coordinator::StopCause::kSignal};
  }
  if (!protection) return protection.error();
  plan.start_nanoseconds = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  plan.agents.criu = protection->criu;
  plan.agents.rank.save = protection->save;
  plan.agents.directory = job.directory;
  plan.agents.command = checked.cast.replaces_torchrun ? checked.cast.command : job.command;
  plan.agents.working_directory = job.working_directory;
  plan.agents.environment = protected_environment(checked.device);
  plan.agents.runtime = protection->runtime.empty() ? REPRISE_TRY(installed_part(kRuntimeFolder))
                                                    : protection->runtime;
  if (plan.spans_hosts && has_local_tier(job)) plan.agents.pack_secret = make_secret();
  return launch_until_ended(children, *checked.site, checked.parts, std::move(plan), launched);
}

void explain_start(const JobHistory& history, const JobIdentity& job, const std::string& here) {
  if (history.ended_as(Outcome::kCompleted)) {
    struct stat info{};
    const bool is_newer = stat(job.program.c_str(), &info) == 0 &&
                          static_cast<double>(info.st_mtime) > history.end->unix_seconds;
    return say(
        "the job in {} has already finished{}; add --fresh to run it again", job.directory,
        is_newer ? ", and its results are from before " + job.program + " last changed" : "");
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
  if (const msg::Effort& effort = history.effort; plan.agents.rank.verify_rate != 0) {
    say("verified {} of {} sampled launches{}", effort.verified_launches, effort.sampled_launches,
        effort.verified_launches < effort.sampled_launches ? "; the others cannot be checked" : "");
  }
  if (history.end->status == kExitRunAgain) {
    say("status {} is the job's own, and not Reprise's request to be run again", kExitRunAgain);
  }
}

// As after a typing mistake. There is nothing to resume, and setting it aside deletes nothing.
bool holds_a_false_start(const RunFlags& flags) {
  const Result<JobIdentity> held = read_job_identity(flags.directory);
  if (!held || held->command == flags.command) return false;
  const Result<JobHistory> history = read_history(flags.directory);
  const Result<std::vector<uint64_t>> stored = Store(JobPaths(flags.directory).store()).list();
  return history && history->ended_as(Outcome::kFailed) && history->committed == 0 && stored &&
         stored->empty();
}

// A requeue repeats the command line, and would otherwise start the job anew each time.
bool is_fresh(const RunFlags& flags, const std::optional<SlurmJob>& slurm) {
  if (!flags.fresh || !slurm || !SlurmJob::was_requeued()) return flags.fresh;
  const Result<JobIdentity> held = read_job_identity(flags.directory);
  if (!held || held->slurm_job != slurm->id()) return true;
  say("--fresh was for this Slurm job's first run, so this one resumes");
  return false;
}

// The stop itself commits a checkpoint, so that alone shows nothing of a job that launches kernels.
bool has_progressed(const JobHistory& before, const JobHistory& now) {
  return now.committed != before.committed &&
         (now.launches.total == 0 || now.launches.total != before.launches.total);
}

Result<int> run_protected(Children& children, const RunFlags& flags, Preflight& checked,
                          bool& launched) {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error);
  if (error) return Error{"cannot find the current directory: " + error.message(), "change to one"};
  JobDirectory directory = REPRISE_TRY(
      JobDirectory::claim({.directory = flags.directory,
                           .program = checked.program,
                           .command = flags.command,
                           .working_directory = here,
                           .ranks = checked.plan.ranks,
                           .device = checked.device.name,
                           .save = flags.save,
                           .slurm_job = checked.site->slurm ? checked.site->slurm->id() : ""},
                          is_fresh(flags, checked.site->slurm) || holds_a_false_start(flags)));
  const JobIdentity& job = directory.identity();
  const JobHistory before = REPRISE_TRY(read_history(job.directory));
  if (!flags.local_directory.empty()) REPRISE_TRY(link_local_tier(job, flags.local_directory));
  if (flags.no_recovery && before.epoch != 0 && !before.ended_as(Outcome::kCompleted))
    return Error{"--no-recovery resumes nothing, and " + job.directory + " holds a job",
                 "add --fresh"};
  explain_start(before, job, here);
  if (before.epoch == 0) REPRISE_TRY(keep_input(JobPaths(job.directory).input()));
  const Result<LaunchEnd> end = before.ended_as(Outcome::kCompleted)
                                    ? LaunchEnd{Outcome::kCompleted, before.end->status}
                                    : launch(children, flags, checked, directory, before, launched);
  if (before.epoch == 0) warn_of_unread_input();

  const JobHistory history = REPRISE_TRY(read_history(job.directory));
  if (!before.ended_as(Outcome::kCompleted)) explain_end(history, checked.plan);
  // The status of a job that has more to tell is not to be hidden by a report's failure.
  const Status written = write_report_files(flags, job.directory, job.ranks, history);
  if (!written && end && end->status == 0) return written.error();
  if (!written) say_line(written.error().text());
  if (!end) return end.error();
  if (end->outcome == Outcome::kStopped && end->status == kExitRunAgain)
    checked.site->requeue_after(end->cause, has_progressed(before, history));
  return end->outcome == Outcome::kFailed ? status_of_failure(checked, end->status) : end->status;
}

Result<int> stand_by(Children& children, const RunFlags& flags, const OuterLaunch& outer,
                     const Result<Preflight>& checked) {
  const Launcher launcher =
      checked ? checked->site->launcher
              : Launcher{.kind = Launcher::Kind::kOuter, .environment = outer.environment};
  const std::string agent = REPRISE_TRY(installed_part("libexec/reprise/reprise-agent"));
  ChildSpec spec = REPRISE_TRY(launcher.spec({agent}));
  spec.blocked_signals = {SIGTERM};  // Until it has a handler.
  return stand_by(children, spec, flags.directory);
}

std::string mark_of(const RunFlags& flags) {
  std::error_code error;
  std::string all = std::filesystem::current_path(error);
  all += '\0' +
         std::filesystem::weakly_canonical(std::filesystem::absolute(flags.directory, error), error)
             .string();
  for (const std::string& word : flags.command) all += '\0' + word;
  return fmt::format("{}={:x}", kJobMarkVariable, std::hash<std::string>()(all));
}

Result<int> run_under(Children& children, RunFlags flags, const OuterLaunch& outer) {
  const std::string ranks = std::to_string(outer.ranks);
  if (flags.ranks != "1" && flags.ranks != ranks) {
    return Error{fmt::format("-n {}: the launcher has started {} ranks", flags.ranks, ranks),
                 "leave -n out, or add --launcher mpirun for a job of its own in each"};
  }
  flags.ranks = ranks;
  Result<Preflight> checked = check(children, flags, outer);
  if (flags.unprotected)
    return checked ? run_unprotected(children, flags, *checked, outer) : checked.error();
  if (checked) checked->site->launcher.environment.push_back(mark_of(flags));
  if (outer.rank != 0 && checked) return stand_by(children, flags, outer, checked);
  bool launched = false;
  Result<int> status =
      checked ? run_protected(children, flags, *checked, launched) : checked.error();
  // The others are waiting for this rank inside MPI.
  if (!status && !launched) say_line(status.error().text());
  if (!launched && (REPRISE_TRY(stand_by(children, flags, outer, checked)) != 0 || !status))
    return kExitOurFailure;
  return status;
}

}  // namespace

Result<int> run_job(const RunFlags& flags) {
  Children children = REPRISE_TRY(Children::watch());
  forget_inherited_rank_variables();
  const std::optional<OuterLaunch> outer = OuterLaunch::take();
  if (outer && flags.launcher == "auto" && !flags.levelled)
    return run_under(children, flags, *outer);
  Preflight checked = REPRISE_TRY(check(children, flags, std::nullopt));
  bool launched = false;
  return flags.unprotected ? run_unprotected(children, flags, checked, std::nullopt)
                           : run_protected(children, flags, checked, launched);
}

}  // namespace reprise
