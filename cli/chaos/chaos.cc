#include "cli/chaos/chaos.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/catalog/event_log.h"
#include "cli/chaos/findings.h"
#include "cli/chaos/runner.h"
#include "cli/chaos/terms.h"
#include "cli/report/output_file.h"
#include "common/base/install_prefix.h"
#include "common/base/log.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {
namespace {

using namespace chaos;
using Options = std::map<std::string, std::string>;
using Seconds = std::chrono::duration<double>;

constexpr uint64_t kCheckpointsInARun = 4;

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=:,./@%").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

class Campaign {
 public:
  Campaign(const ChaosFlags& flags, Terms terms, Children& children, Workspace& workspace,
           const std::string& program)
      : flags_(flags),
        terms_(std::move(terms)),
        children_(children),
        workspace_(workspace),
        program_(program),
        runner_(flags, children, workspace, program) {}

  Result<Findings> conduct() {
    findings_.seed = terms_.draw.seed;
    REPRISE_TRY(establish_reference());
    if (findings_.unfit.empty() && !stopped()) {
      const std::vector<Schedule> schedules = make_schedules();
      for (size_t index = 0; index < schedules.size() && !stopped(); ++index)
        REPRISE_TRY(try_schedule(schedules[index], schedules.size()));
    }
    findings_.interrupted = stopped();
    return findings_;
  }

 private:
  [[nodiscard]] bool stopped() const { return children_.stop_asked(); }

  void preserve() {
    workspace_.preserve();
    findings_.directory = workspace_.path();
  }

  // With what is measured spelled out, so that a printed command need not measure the same.
  [[nodiscard]] Options options_for(const Schedule& schedule) const {
    Options options = flags_.run_options;
    if (!flags_.unprotected && !options.contains("--policy")) {
      // An odd number of launches moves the cut along most steps.
      const uint64_t parts = kCheckpointsInARun + 1;
      options.emplace("--every",
                      target_.launches != 0
                          ? fmt::format("{}launches", (target_.launches / parts) | 1)
                          : fmt::format("{:.0f}ms", 50 + 1e3 * target_.run_seconds / parts));
    }
    // It applies to the job's own pauses too, and none of those is longer than the job.
    if (has_kind(schedule, "hang"))
      options.emplace("--hang-timeout",
                      fmt::format("{:.0f}s", std::clamp(target_.run_seconds, 1.0, 60.0)));
    return options;
  }

  // Each fault may undo the whole job, verifying triples its launches, and machines get busy.
  [[nodiscard]] Clock::duration limit_for(const Schedule& schedule, const Options& options) const {
    if (terms_.limit) return *terms_.limit;
    Seconds each(20 + 5 * reference_.seconds);
    if (has_kind(schedule, "hang")) {
      const auto timeout = parse_duration(options.at("--hang-timeout"));
      each += timeout ? *timeout : std::chrono::minutes(1);
    }
    return std::chrono::duration_cast<Clock::duration>(each * (2 + schedule.size()));
  }

  // What is wrong with a run, or nothing.
  Result<std::string> judge(const Run& run) {
    if (!run.trouble.empty()) return run.trouble;
    if (run.status != reference_.status || !run.has_own_status) {
      return fmt::format("it ended with status {} in place of {}: {}", run.status,
                         reference_.status, last_words(run.folder));
    }
    if (!flags_.check.empty()) return runner_.check(run.folder, reference_.folder, terms_.ranks);
    return terms_.comparison.difference(reference_.folder, run.folder, run.starts);
  }

  // No checkpoints are taken, so that the reference owes nothing to what is being tested.
  Result<Run> run_undisturbed(int number) {
    say("undisturbed run {} of 2", number);
    RunRequest request{.options = flags_.run_options, .limit = terms_.limit};
    for (const char* name : {"--policy", "--hang-timeout"}) request.options.erase(name);
    request.options["--every"] = "100000h";
    Run run = REPRISE_TRY(runner_.run(request));
    if (!stopped() && !run.has_own_status && run.trouble.empty())
      return Error{"the job does not run undisturbed: " + last_words(run.folder)};
    return run;
  }

  Status establish_reference() {
    reference_ = REPRISE_TRY(run_undisturbed(1));
    if (stopped()) return {};
    reference_.folder = REPRISE_TRY(workspace_.keep_run("undisturbed"));
    findings_.status = reference_.status;
    if (reference_.status != 0 && reference_.has_own_status) {
      say("undisturbed, the job ends with status {}, so every run must: {}", reference_.status,
          last_words(reference_.folder));
      say("if it lacks a file in its clean directory, name that with --input");
    }
    Run second = reference_;
    if (reference_.trouble.empty()) second = REPRISE_TRY(run_undisturbed(2));
    const std::string difference = stopped() ? "" : REPRISE_TRY(judge(second));
    if (stopped()) return {};
    if (!difference.empty()) return reject(second, difference);
    target_ = target_in(REPRISE_TRY(read_events(second.folder.job())), terms_.ranks);
    target_.has_phases = !flags_.unprotected;
    reference_.seconds = second.seconds;  // The first may have probed the machine.
    if (flags_.check.empty() && !REPRISE_TRY(terms_.comparison.sees_anything(reference_.folder)))
      say("there is no output and no file to compare, so only the exit status is");
    return {};
  }

  Status reject(const Run& run, const std::string& why) {
    findings_.varies =
        run.trouble.empty() && (flags_.check.empty() || run.status != reference_.status);
    findings_.unfit = findings_.varies
                          ? "the job varies by itself: in a second undisturbed run " + why +
                                "; see --ignore, --mask, --ignore-file and --check: for instance, "
                                "--ignore '^elapsed' leaves out the lines that begin so"
                          : "failed: in an undisturbed run, " + why;
    preserve();
    if (reference_.trouble.empty()) REPRISE_TRY(workspace_.keep_run("undisturbed-2"));
    return {};
  }

  [[nodiscard]] std::vector<Schedule> make_schedules() const {
    Draw draw = terms_.draw;
    if (!flags_.injections.empty()) return std::vector(draw.runs, flags_.injections);
    if (target_.launches == 0 && std::erase_if(draw.kinds, needs_launches) != 0)
      say("the job launches no kernel, so the faults that come at a launch are left out");
    if (draw.kinds.empty()) return {};
    return terms_.trace_seconds.empty() ? draw_schedules(draw, target_)
                                        : replay_trace(draw, target_, terms_.trace_seconds);
  }

  Result<RunFinding> run_under(const Schedule& schedule) {
    const Options options = options_for(schedule);
    Run run = REPRISE_TRY(
        runner_.run({schedule, options, limit_for(schedule, options), reference_.status}));
    // An application's own recoveries are in no log of ours.
    if (flags_.unprotected) {
      for (Fate& fate : run.fates)
        fate.lost_seconds = std::max(0.0, run.seconds - reference_.seconds) / run.fates.size();
    }
    return RunFinding{schedule, run.fates, run.seconds, stopped() ? "" : REPRISE_TRY(judge(run))};
  }

  Status try_schedule(const Schedule& schedule, size_t runs) {
    RunFinding run = REPRISE_TRY(run_under(schedule));
    if (stopped()) return {};
    const size_t number = findings_.runs.size() + 1;
    const std::string survived = fmt::format("survived the {} that fired", run.fates.size());
    say("run {} of {}: {}: {}", number, runs, fmt::join(schedule, " "),
        !run.failure.empty() ? "FAILED: " + run.failure
        : run.fates.empty()  ? "none fired"
                             : survived);
    if (!run.failure.empty()) REPRISE_TRY(shrink(run, fmt::format("run-{}", number)));
    findings_.runs.push_back(run);
    return {};
  }

  // Takes faults away one at a time, until the run needs each that is left to fail.
  Status shrink(RunFinding& run, const std::string& name) {
    preserve();
    run.directory = REPRISE_TRY(workspace_.keep_run(name)).path;
    run.shrunk = run.schedule;
    run.shrunk_failure = run.failure;
    for (size_t index = 0;
         !flags_.no_shrink && run.shrunk.size() > 1 && index < run.shrunk.size();) {
      Schedule fewer = run.shrunk;
      fewer.erase(fewer.begin() + index++);
      say("shrinking it: {}", fmt::join(fewer, " "));
      const std::string failure = REPRISE_TRY(run_under(fewer)).failure;
      if (stopped()) break;
      if (failure.empty()) continue;
      REPRISE_TRY(workspace_.keep_run(name));
      run.shrunk = fewer;
      run.shrunk_failure = failure;
      index = 0;
    }
    run.command = command_for(run.shrunk);
    return {};
  }

  [[nodiscard]] std::string command_for(const Schedule& schedule) const {
    std::vector<std::string> words{program_, "chaos"};
    if (flags_.has_ranks) words.insert(words.end(), {"-n", flags_.ranks});
    const auto add = [&](const std::string& name, const std::vector<std::string>& values) {
      for (const std::string& value : values) {
        if (value.starts_with('-'))
          words.push_back(fmt::format("{}={}", name, value));
        else if (!value.empty())
          words.insert(words.end(), {name, value});
      }
    };
    if (flags_.unprotected) words.emplace_back("--unprotected");
    if (flags_.no_probes) words.emplace_back("--no-probes");
    for (const auto& [name, value] : options_for(schedule)) add(name, {value});
    add("--timeout", {flags_.timeout});
    add("--input", flags_.inputs);
    add("--check", {flags_.check});
    add("--ignore", flags_.ignored_lines);
    add("--mask", flags_.masks);
    add("--ignore-file", flags_.ignored_files);
    add("--inject", schedule);
    words.emplace_back("--");
    words.insert(words.end(), flags_.command.begin(), flags_.command.end());
    std::ranges::transform(words, words.begin(), for_shell);
    const std::string input = workspace_.input();
    if (input != "/dev/null") words.push_back("< " + for_shell(input));
    return fmt::format("{}", fmt::join(words, " "));
  }

  const ChaosFlags& flags_;
  Terms terms_;
  Children& children_;
  Workspace& workspace_;
  std::string program_;
  Runner runner_;
  Run reference_;
  Target target_;
  Findings findings_;
};

Result<Findings> find(ChaosFlags flags) {
  flags.ranks = ranks_of(flags);
  Terms terms = REPRISE_TRY(terms_of(flags));
  // Runs are in another directory.
  const auto policy = flags.run_options.find("--policy");
  std::error_code error;
  if (policy != flags.run_options.end() && std::filesystem::is_regular_file(policy->second, error))
    policy->second = resolved(policy->second);
  const std::string program = REPRISE_TRY(installed_part(kMainProgram));
  Children children = REPRISE_TRY(Children::watch());
  Workspace workspace;
  REPRISE_TRY(workspace.open(flags));
  return Campaign(flags, std::move(terms), children, workspace, program).conduct();
}

}  // namespace

Result<int> run_chaos(const ChaosFlags& flags) {
  const Findings findings = REPRISE_TRY(find(flags));
  REPRISE_TRY(write_output("", flags.json ? as_json(findings) : as_table(findings)));
  if (!flags.junit.empty()) REPRISE_TRY(write_output(flags.junit, as_junit(findings)));
  if (findings.interrupted) return 128 + SIGINT;
  return findings.result() == "passed" ? 0 : 1;
}

}  // namespace reprise::cli
