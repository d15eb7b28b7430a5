#include "cli/command_line.h"

#include <CLI/CLI.hpp>

namespace reprise::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  reprise doctor                               test this machine
  reprise run -n 4 -- ./train                  start the job, or resume it
  reprise run -n 4 --every 5m --dir job -- ./train
  reprise run -- torchrun --nproc-per-node 4 train.py
  reprise run -n 4 --unprotected -- ./train    the reference run
  reprise run -n 4 --every 200launches --inject kill:rank=1,launch=500 -- ./train
  reprise checkpoint --stop --dir job          checkpoint a running job, and stop it
  reprise status --dir job --json
  reprise report --dir job --html job.html     where its time went, and what checkpoints cost
  reprise profile -n 4 -- ./train              the same in full detail, from short runs
  reprise chaos -n 4 -- ./train                compare runs through faults with an undisturbed one
  reprise analyze ./train                      when each of its kernels is idempotent
  reprise policy eval --trace failures.csv     what each placement policy would waste

Exit status: the job's own; 75 if it was stopped and the same command resumes it;
125 for Reprise's own failure.)";

void add_value(CLI::App& verb, const char* name, std::string& target, const char* type,
               const char* help) {
  verb.add_option(name, target, help)->type_name(type)->capture_default_str();
}

// Those that `run` and `profile` share.
void add_job_options(CLI::App& verb, RunFlags& flags, const char* every_help) {
  add_value(verb, "-n,--ranks", flags.ranks, "N", "Ranks");
  add_value(verb, "--every", flags.every, "30s|200launches|100steps", every_help);
  add_value(verb, "--device", flags.device, "auto|gpu|cpu",
            "auto takes the CPU device if there is no GPU");
  add_value(verb, "--save", flags.save, "auto|driver", "driver leaves device memory to the driver");
  add_value(verb, "--analysis", flags.analysis, "auto|ptx|sass|off",
            "What kernels are analysed from");
  add_value(verb, "--undo-bytes", flags.undo_bytes, "SIZE",
            "The most that a rank copies aside for re-execution");
  add_value(verb, "--recipes", flags.recipes, "auto|always|never",
            "Store launches in place of the bytes that they make");
  add_value(verb, "--share", flags.share, "auto|off", "auto stores once what several ranks hold");
  add_value(verb, "--cut", flags.cut, "auto|anywhere",
            "auto moves a cut to the cheapest point of its step");
  add_value(verb, "--staging-bytes", flags.staging_bytes, "SIZE",
            "The most host memory that a rank pins for saves");
  verb.add_flag("--no-probes", flags.no_probes, "Trust this machine, whatever its probes say");
}

void add_report_files(CLI::App& verb, ReportFlags& flags) {
  const auto add = [&](const char* name, std::optional<std::string>& target, const char* help) {
    const auto take = [&target](const std::string& path) { target = path == "-" ? "" : path; };
    verb.add_option_function<std::string>(name, take, help)->type_name("[FILE]")->expected(0, 1);
  };
  add("--html", flags.page,
      "Write one page with a timeline, charts and tables; by default to stdout");
  add("--trace", flags.trace, "Write the spans for Perfetto; by default to stdout");
}

void add_profile(CLI::App& app, ProfileFlags& flags) {
  CLI::App* verb = app.add_subcommand("profile",
                                      "Run a command six times, and report where time and bytes "
                                      "go: profile [OPTIONS] -- COMMAND...");
  add_value(*verb, "--dir", flags.run.directory, "DIR",
            "For the runs, which replace those of an earlier profile");
  add_value(*verb, "--for", flags.limit, "TIME", "End each run after this long");
  add_value(*verb, "--kernel-times", flags.kernel_times, "auto|events",
            "auto takes CUPTI if there is one");
  add_job_options(*verb, flags.run, "When the last run takes a checkpoint; by default, six times");
  verb->add_flag("--json", flags.report.json, "Report as JSON");
  add_report_files(*verb, flags.report);
}

void add_cluster_options(CLI::App& run, RunFlags& flags) {
  add_value(run, "--hosts", flags.hosts, "A,B|A:8,B:8",
            "Where ranks run; those left over are spares. By default here, or on Slurm's nodes");
  add_value(run, "--launcher", flags.launcher, "auto|mpirun|srun",
            "auto takes srun in a Slurm job, and joins a launcher that has started it");
  add_value(run, "--address", flags.address, "NAME", "By which other hosts reach this one");
  add_value(run, "--node-timeout", flags.node_timeout, "TIME",
            "A host that is silent so long is lost");
  add_value(run, "--hang-timeout", flags.hang_timeout, "auto|TIME|off",
            "A job that does nothing so long is rolled back; auto follows its steps");
  add_value(run, "--grace", flags.grace, "TIME",
            "From a preemption's SIGTERM to its SIGKILL; by default, as Slurm says");
}

CLI::App* add_run(CLI::App& app, RunFlags& flags) {
  CLI::App* run = app.add_subcommand("run", "Start or resume a job: run [OPTIONS] -- COMMAND...");
  add_value(*run, "--dir", flags.directory, "DIR", "The job's directory");
  run->add_flag("--fresh", flags.fresh, "Set the job in DIR aside, and start anew");
  add_job_options(*run, flags, "When a checkpoint is due; by default, the policy decides");
  add_value(*run, "--policy", flags.policy, "learned|analytic|young-daly|FILE",
            "Chooses when, where in the step and to which tier; by default, learned");
  add_value(*run, "--mtbf", flags.mtbf, "TIME",
            "The time between failures to expect at first; by default, 3h");
  add_value(*run, "--max-loss", flags.max_loss, "TIME", "The most work that any failure may undo");
  add_value(*run, "--deadline", flags.deadline, "TIME",
            "Checkpoint and stop, with status 75, before this long has passed");
  add_value(*run, "--profile", flags.profile, "sampled|off",
            "Whether to keep a profile for `report`");
  add_value(*run, "--keep", flags.keep, "N", "The newest checkpoints to keep");
  add_value(*run, "--local-dir", flags.local_directory, "DIR",
            "Fast storage of the node, for most checkpoints");
  add_value(*run, "--tier", flags.tier, "auto|local|partner|job",
            "How far those are copied; auto leaves it to the policy, or with --every is partner");
  run->add_flag("--unprotected", flags.unprotected,
                "Same launcher and device, nothing intercepted");
  run->add_flag("--no-recovery", flags.no_recovery,
                "Let the application meet injected faults, to test its own checkpoints");
  add_value(*run, "--verify-launches", flags.verify_launches, "RATE",
            "Run this share of launches twice, to find silent corruption");
  add_value(*run, "--check-footprints", flags.check_footprints, "RATE",
            "Hash device memory around this share of launches, to test their verdicts");
  run->add_option(
         "--inject", flags.injections,
         "One fault, once: kernel, corrupt, sticky, nccl, kill, hang, gpu-lost, node, coordinator, "
         "preempt or disk-full. Repeatable")
      ->type_name("KIND:rank=R,launch=K|KIND:after=2s|KIND:phase=P")
      ->allow_extra_args(false);
  add_cluster_options(*run, flags);
  add_value(*run, "--max-restarts", flags.max_restarts, "N",
            "Give up, with status 125, after so many rollbacks and relaunches in this run");
  add_value(*run, "--on-event", flags.hook_command, "COMMAND",
            "A shell command that gets each event as JSON on its stdin");
  add_value(*run, "--metrics", flags.metrics_file, "FILE", "Keep Prometheus metrics there");
  add_value(*run, "--summary", flags.summary_file, "FILE",
            "Write the job's totals as JSON at exit");
  add_value(*run, "--verdicts", flags.verdicts_file, "FILE",
            "Write a JSON line for each kernel launch");
  return run;
}

void add_status_options(CLI::App& verb, VerbFlags& flags) {
  verb.add_option_function<std::string>(
          "--watch", [&flags](const std::string& period) { flags.watch = period; },
          "Show it again and again, by default every 2s, until the job no longer runs")
      ->type_name("[TIME]")
      ->expected(0, 1);
  verb.add_flag("--prometheus", flags.prometheus, "Report as Prometheus metrics");
}

void add_analyze(CLI::App& app, AnalyzeFlags& flags) {
  CLI::App* verb =
      app.add_subcommand("analyze", "List a file's kernels, and when each is idempotent");
  verb->add_option("FILE", flags.file,
                   "A program, library, object file, archive, fatbin, cubin or PTX file")
      ->required();
  verb->add_option("--kernel", flags.kernel, "Only kernels whose name contains this")
      ->type_name("TEXT");
  add_value(*verb, "--arch", flags.arch, "sm_90", "Only the code that this GPU would run");
  add_value(*verb, "--analysis", flags.analysis, "auto|ptx|sass", "Read PTX or machine code");
  add_value(*verb, "--sample", flags.sample, "N", "Only this many kernels, chosen at random");
  add_value(*verb, "--seed", flags.seed, "S", "Chooses the sample");
  verb->add_flag("--time", flags.time, "Analyse each kernel alone, and give its time");
  verb->add_flag("--json", flags.json, "Report as JSON");
}

void add_train(CLI::App& policy, TrainFlags& flags) {
  CLI::App* verb = policy.add_subcommand("train", "Learn a policy, in some minutes");
  add_value(*verb, "--out", flags.file, "FILE", "The policy file to write");
  verb->add_option("--dir", flags.directories, "Learn from this job's decisions too. Repeatable")
      ->type_name("DIR");
  add_value(*verb, "--seed", flags.seed, "N", "The same seed gives the same policy");
  add_value(*verb, "--rounds", flags.rounds, "N", "Of simulating and fitting; by default, 100");
  verb->add_flag("--json", flags.json, "Report as JSON");
}

void add_trace_reading(CLI::App& verb, failures::TraceFlags& reading) {
  add_value(verb, "--time-column", reading.time_column, "NAME|N", "When each failure came");
  add_value(verb, "--time-unit", reading.time_unit, "ns|us|ms|s|min|h|d",
            "Of times that are numbers");
  add_value(verb, "--date-order", reading.date_order, "dmy|mdy", "Of dates like 01/02/2024");
  verb.add_option("--where", reading.where, "The rows that are failures. Repeatable")
      ->type_name("COLUMN=VALUE");
}

void add_eval(CLI::App& policy, EvalFlags& flags) {
  CLI::App* verb = policy.add_subcommand("eval", "Compare the policies on a trace of failures");
  verb->add_option("--trace", flags.trace, "CSV, TSV, JSON, JSON Lines or the output of sacct")
      ->type_name("FILE")
      ->required();
  add_trace_reading(*verb, flags.reading);
  add_value(*verb, "--dir", flags.directory, "DIR",
            "Take this job's measured costs, and not the reference job's");
  add_value(*verb, "--policy", flags.policy, "FILE",
            "In place of the learned one that is built in");
  add_value(*verb, "--mtbf", flags.mtbf, "TIME",
            "The policies' prior; by default, the trace's mean");
  add_value(*verb, "--restart", flags.restart, "TIME",
            "From a failure to the restore; by default, as measured, or 120s");
  add_value(*verb, "--node-loss", flags.node_loss, "SHARE",
            "Of failures, those that take the node-local tier; by default, 0.2");
  add_value(*verb, "--seed", flags.seed, "N", "For drawing those");
  add_value(*verb, "--plot", flags.plot, "FILE", "Write the plot as SVG too");
  verb->add_flag("--json", flags.json, "Report as JSON");
}

void add_list(CLI::App& verb, const char* name, std::vector<std::string>& target, const char* type,
              const std::string& help) {
  verb.add_option(name, target, help + ". Repeatable")->type_name(type)->allow_extra_args(false);
}

void add_options_for_run(CLI::App& verb, const CLI::App& run, ChaosFlags& flags) {
  for (const char* name :
       {"--every", "--policy", "--hang-timeout", "--device", "--save", "--analysis", "--undo-bytes",
        "--recipes", "--share", "--cut", "--staging-bytes", "--keep", "--tier", "--profile"}) {
    const auto take = [&flags, name](const std::string& value) { flags.run_options[name] = value; };
    verb.add_option_function<std::string>(name, take, "As for run")
        ->type_name(run.get_option(name)->get_type_name());
  }
  verb.add_flag("--no-probes", flags.no_probes, "As for run");
}

void add_chaos(CLI::App& app, const CLI::App& run, ChaosFlags& flags) {
  CLI::App* verb = app.add_subcommand("chaos",
                                      "Run a command through faults, and compare it with an "
                                      "undisturbed run: chaos [OPTIONS] -- COMMAND...");
  add_value(*verb, "-n,--ranks", flags.ranks, "N", "Ranks");
  add_value(*verb, "--seed", flags.seed, "S", "The same seed gives the same faults");
  add_value(*verb, "--runs", flags.runs, "N", "With faults; by default 20, or 1 with --inject");
  add_value(*verb, "--faults", flags.faults, "KIND,KIND", "The kinds to draw; by default, all");
  add_value(*verb, "--most", flags.most, "N", "The most faults in one run");
  add_list(*verb, "--inject", flags.injections, "FAULT", "This fault, in place of drawn ones");
  add_value(*verb, "--trace", flags.trace, "FILE", "Replay these failures, on a shorter clock");
  add_trace_reading(*verb, flags.reading);
  verb->add_flag("--unprotected", flags.unprotected,
                 "Recover nothing, but start the command again, to test its own checkpoints");
  add_list(*verb, "--ignore", flags.ignored_lines, "REGEX", "Do not compare lines that match");
  add_list(*verb, "--mask", flags.masks, "REGEX", "Do not compare the part of a line that matches");
  add_list(*verb, "--ignore-file", flags.ignored_files, "GLOB", "Do not compare these files");
  add_value(*verb, "--check", flags.check, "COMMAND",
            "A shell command that judges each run's output and files, in place of the comparison");
  add_list(*verb, "--input", flags.inputs, "PATH", "Copy this into each run's directory too");
  add_value(*verb, "--dir", flags.directory, "DIR", "Where the folder for the runs is made");
  add_value(*verb, "--timeout", flags.timeout, "TIME",
            "For each run; by default it follows from the undisturbed time");
  verb->add_flag("--no-shrink", flags.no_shrink, "Do not look for the fewest faults that fail");
  verb->add_flag("--json", flags.json, "Report as JSON");
  add_value(*verb, "--junit", flags.junit, "FILE", "Write JUnit XML too");
  add_options_for_run(*verb, run, flags);
}

void add_policy(CLI::App& app, Flags& flags) {
  CLI::App* policy = app.add_subcommand("policy", "Learn and compare placement policies");
  policy->require_subcommand(1);
  add_train(*policy, flags.train);
  add_eval(*policy, flags.eval);
}

// Those that take a job's directory, and no command.
void add_job_verbs(CLI::App& app, Flags& flags) {
  VerbFlags& job = flags.job;
  const auto add = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& verb = *app.add_subcommand(name, help);
    add_value(verb, "--dir", job.directory, "DIR", "The job's directory");
    verb.add_flag("--json", job.json, "Report as JSON");
    return verb;
  };
  add("checkpoint", "Checkpoint a running job, and wait for the commit")
      .add_flag("--stop", job.stop, "Then stop the job, whose `reprise run` exits 75");
  add_status_options(add("status", "Show where a job stands"), job);
  add("ls", "List a job's checkpoints")
      .add_flag("--needs", job.needs, "Show what the newest checkpoint needs in order to restore");
  add("verify", "Check every byte of a job's checkpoints; exit 1 on damage");
  add("gc", "Free the space that no checkpoint needs")
      .add_option_function<std::string>(
          "--keep", [&job](const std::string& value) { job.keep = value; },
          "First remove all but the newest N checkpoints")
      ->type_name("N");
  add_report_files(add("report", "Show where a job's time and bytes went"), flags.report);
  CLI::App& doctor = add("doctor", "Test this machine; exit 1 unless jobs can be checkpointed");
  add_value(doctor, "--device", flags.doctor.device, "auto|gpu|cpu", "As for run");
  add_value(doctor, "--timeout", flags.doctor.timeout, "TIME", "For each probe");
}

}  // namespace

void define_command_line(CLI::App& app, Flags& flags, const std::string& version_text) {
  app.name("reprise");
  app.description("Keeps an unmodified CUDA + NCCL + MPI job alive through faults and preemption.");
  app.footer(kExamples);
  app.set_version_flag("--version", version_text, "Show the version, the commit and the formats");
  app.require_subcommand(0, 1);

  CLI::App* run = add_run(app, flags.run);
  add_value(*run, "--config", flags.settings_file, "FILE",
            "Options as lines of `name = value`. Variables such as REPRISE_EVERY come first");
  add_profile(app, flags.profile);
  add_chaos(app, *run, flags.chaos);
  add_analyze(app, flags.analyze);
  add_policy(app, flags);
  add_job_verbs(app, flags);
}

std::vector<std::string>* command_of(Flags& flags, std::string_view verb) {
  if (verb == "run") return &flags.run.command;
  if (verb == "profile") return &flags.profile.run.command;
  if (verb == "chaos") return &flags.chaos.command;
  return nullptr;
}

}  // namespace reprise::cli
