// The `reprise` command: reads the command line and calls one verb.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/analyze.h"
#include "cli/doctor.h"
#include "cli/verbs.h"
#include "common/base/log.h"
#include "common/protocol/job_event.h"
#include "coordinator/supervisor/run.h"

namespace reprise::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  reprise doctor                               test this machine
  reprise run -n 4 -- ./train                  start the job, or resume it
  reprise run -n 4 --every 5m --dir job -- ./train
  reprise run -n 4 --unprotected -- ./train    the reference run
  reprise run -n 4 --every 200launches --inject kill:rank=1,launch=500 -- ./train
  reprise checkpoint --stop --dir job          checkpoint a running job, and stop it
  reprise status --dir job --json
  reprise analyze ./train                      when each of its kernels is idempotent

Exit status: the job's own; 75 if it was stopped and the same command resumes it;
125 for Reprise's own failure.)";

using Verb = std::function<Result<int>(const VerbFlags&)>;

CLI::App* add_run(CLI::App& app, RunFlags& flags) {
  CLI::App* run = app.add_subcommand("run", "Start or resume a job: run [OPTIONS] -- COMMAND...");
  const auto value = [&](const char* name, std::string& target, const char* type,
                         const char* help) {
    run->add_option(name, target, help)->type_name(type)->capture_default_str();
  };
  value("-n", flags.ranks, "N", "Ranks");
  value("--dir", flags.directory, "DIR", "The job's directory");
  run->add_flag("--fresh", flags.fresh, "Set the job in DIR aside, and start anew");
  value("--every", flags.every, "30s|5m|200launches",
        "When a checkpoint is due; by default, from its measured cost");
  value("--device", flags.device, "auto|gpu|cpu", "auto takes the CPU device if there is no GPU");
  value("--save", flags.save, "auto|driver", "driver leaves device memory to the driver");
  value("--analysis", flags.analysis, "auto|ptx|off", "How kernels are analysed");
  value("--undo-bytes", flags.undo_bytes, "SIZE",
        "The most that a rank copies aside for re-execution");
  run->add_flag("--unprotected", flags.unprotected,
                "Same launcher and device, nothing intercepted");
  run->add_flag("--no-probes", flags.no_probes, "Trust this machine, whatever its probes say");
  run->add_option("--inject", flags.injections,
                  "One fault, once: kernel, sticky, kill or preempt. Repeatable")
      ->type_name("KIND:rank=R,launch=K|KIND:after=2s")
      ->allow_extra_args(false);
  value("--summary", flags.summary_file, "FILE", "Write the job's totals as JSON at exit");
  value("--verdicts", flags.verdicts_file, "FILE", "Write a JSON line for each kernel launch");
  return run;
}

CLI::App* add_analyze(CLI::App& app, AnalyzeFlags& flags) {
  CLI::App* verb =
      app.add_subcommand("analyze", "List a file's kernels, and when each is idempotent");
  verb->add_option("FILE", flags.file,
                   "A program, library, object file, archive, fatbin, cubin or PTX file")
      ->required();
  verb->add_option("--kernel", flags.kernel, "Only kernels whose name contains this")
      ->type_name("TEXT");
  verb->add_flag("--json", flags.json, "Report as JSON");
  return verb;
}

Result<int> dispatch(std::vector<std::string> words) {
  CLI::App app("Keeps an unmodified CUDA + NCCL + MPI job alive through faults and preemption.",
               "reprise");
  app.footer(kExamples);
  app.set_version_flag("--version", "reprise " REPRISE_VERSION);
  app.require_subcommand(0, 1);

  RunFlags run_flags;
  const CLI::App* run = add_run(app, run_flags);
  AnalyzeFlags analyze_flags;
  const CLI::App* analyze_verb = add_analyze(app, analyze_flags);
  VerbFlags flags{kDefaultJobDirectory};
  std::vector<std::pair<CLI::App*, Verb>> verbs;
  const auto add_verb = [&](const char* name, const char* help, const Verb& act) {
    CLI::App* verb = verbs.emplace_back(app.add_subcommand(name, help), act).first;
    verb->add_option("--dir", flags.directory, "The job's directory")
        ->type_name("DIR")
        ->capture_default_str();
    verb->add_flag("--json", flags.json, "Report as JSON");
    return verb;
  };
  add_verb("checkpoint", "Checkpoint a running job, and wait for the commit", checkpoint)
      ->add_flag("--stop", flags.stop, "Then stop the job, whose `reprise run` exits 75");
  add_verb("status", "Show where a job stands", status);
  add_verb("ls", "List a job's checkpoints", list);
  add_verb("verify", "Check every byte of a job's checkpoints; exit 1 on damage", verify);
  DoctorFlags doctor_flags;
  CLI::App* examine =
      add_verb("doctor", "Test this machine; exit 1 unless jobs can be checkpointed",
               [&](const VerbFlags& given) { return doctor(given, doctor_flags); });
  examine->add_option("--device", doctor_flags.device, "As for run")
      ->type_name("auto|gpu|cpu")
      ->capture_default_str();
  examine->add_option("--timeout", doctor_flags.timeout, "For each probe")
      ->type_name("TIME")
      ->capture_default_str();

  // The command is split off first, so that none of its words can be taken for ours.
  const bool is_run = !words.empty() && words.front() == "run";
  if (const auto dashes = std::find(words.begin(), words.end(), "--");
      is_run && dashes != words.end()) {
    run_flags.command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  std::reverse(words.begin(), words.end());  // As CLI11 takes them.
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (analyze_verb->parsed()) return Error{error.what(), "see `reprise analyze --help`"};
    if (!is_run)
      return Error{error.what(),
                   "the verbs are run, checkpoint, status, ls, verify, analyze and doctor; see "
                   "`reprise --help`"};
    return Error{error.what(), run_flags.command.empty()
                                   ? "the command goes after `--`; see `reprise run --help`"
                                   : "see `reprise run --help`"};
  }
  if (run->parsed()) return run_job(run_flags);
  if (analyze_verb->parsed()) return analyze(analyze_flags);
  for (const auto& [verb, act] : verbs) {
    if (verb->parsed()) return act(flags);
  }
  return Error{"no verb given", "see `reprise --help`"};
}

}  // namespace
}  // namespace reprise::cli

int main(int argc, char** argv) {
  reprise::Result<int> status = reprise::cli::dispatch({argv + 1, argv + argc});
  if (status && std::fflush(stdout) != 0) status = reprise::errno_error("cannot write to stdout");
  if (status) return *status;
  reprise::say_line(status.error().text());
  return reprise::kExitOurFailure;
}
