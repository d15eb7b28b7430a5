#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "cli/policy/comparison.h"
#include "cli/policy/policy.h"
#include "cli/report/output_file.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "coordinator/policy/measured_costs.h"
#include "coordinator/policy/policy_file.h"
#include "coordinator/policy/simulation/evaluation.h"
#include "coordinator/policy/simulation/job_shape.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {
namespace {

using namespace policy;

// A job fails once, however many of its nodes do at that moment.
Result<std::vector<double>> moments_of(const EvalFlags& flags, std::vector<double> seconds) {
  seconds.erase(std::unique(seconds.begin(), seconds.end()), seconds.end());
  if (seconds.size() >= 2) return seconds;
  return Error{flags.trace + ": its failures are all at one moment, so it shows no gap between two",
               "give a longer trace, or check --time-column and --where"};
}

Result<SimulatedJob> measured_job(const std::string& directory) {
  const JobProfile job = REPRISE_TRY(JobProfile::load(directory));
  Means means{.offered = {false, false, true}, .recipes = false};
  size_t recoveries = 0;
  for (const JobEvent& event : job.events) {
    recoveries += event.kind == EventKind::kRecovery && event.rung != RecoveryRung::kReexecute;
    if (event.kind != EventKind::kCommitted) continue;
    means.offered[level_of(event.tier)] = job.model.has_measured(event.tier);
    means.recipes |= event.costs.recipes_allowed;
  }
  means.offered[kJob] = true;
  const std::optional<JobCosts> costs = measured_costs(job.model, means);
  if (!costs) {
    return Error{"the job in " + directory + " has taken no checkpoint, so its costs are unknown",
                 "run `reprise checkpoint` on it, or leave --dir out for the reference job"};
  }
  if (recoveries == 0) return SimulatedJob{*costs, kReferenceRestartSeconds};
  const double recovering = seconds_of(job.goodput.recovering.length()) / recoveries;
  return SimulatedJob{*costs, std::max(0.0, recovering - costs->anywhere()[kJob].restore_seconds)};
}

Result<double> parse_share(const std::string& text) {
  if (text.empty()) return kReferenceNodeShare;
  double share = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), share);
  if (error == std::errc() && *end == '\0' && share >= 0 && share <= 1) return share;
  return Error{"--node-loss " + text + ": not a share of the failures", "write it like 0.2"};
}

Result<Trial> trial_from(const EvalFlags& flags, std::vector<double> moments) {
  using Seconds = std::chrono::duration<double>;
  SimulatedJob job = flags.directory.empty()
                         ? SimulatedJob{reference_shape().costs(), kReferenceRestartSeconds}
                         : REPRISE_TRY(measured_job(flags.directory));
  if (!flags.restart.empty()) {
    const auto restart = parse_duration(flags.restart);
    if (!restart) return restart.error().within("--restart");
    job.restart_seconds = Seconds(*restart).count();
  }
  const double mean_gap = mean_gap_seconds(moments, job.restart_seconds);
  if (mean_gap == 0) {
    return Error{
        fmt::format("{}: its failures span {}, and none leaves the {} that a restart takes",
                    flags.trace, time_text(moments.back()), time_text(job.restart_seconds)),
        "check --time-unit, or give --restart"};
  }
  job.watch = FailureWatch(flags.mtbf.empty()
                               ? mean_gap
                               : Seconds(REPRISE_TRY(parse_period("--mtbf", flags.mtbf))).count());
  const double node_share = REPRISE_TRY(parse_share(flags.node_loss));
  const uint64_t seed = REPRISE_TRY(parse_number("--seed", flags.seed, 0, UINT64_MAX));
  return Trial{std::move(job), std::move(moments), node_share, seed};
}

Document comparison_of(const Evaluation& result) {
  Document comparison;
  for (const auto& [name, waste] : {std::pair("fixed", result.fixed),
                                    {"young_daly", result.young_daly},
                                    {"analytic", result.analytic},
                                    {"learned", result.learned},
                                    {"clairvoyant", result.clairvoyant}}) {
    comparison["waste"][name] = waste.share;
    comparison["intervals"][name] = {waste.low, waste.high};
  }
  comparison["gains"] = {{"timing", result.young_daly.share - result.without_either.share},
                         {"position", result.without_either.share - result.without_tier.share},
                         {"tier", result.without_tier.share - result.analytic.share},
                         {"network", result.analytic.share - result.learned.share}};
  comparison["fixed_period_seconds"] = result.fixed_period_seconds;
  return comparison;
}

Document job_of(const EvalFlags& flags, const Trial& trial) {
  Document tiers = Document::array();
  for (const Level level : kLevels) {
    if (trial.job.costs.offered()[level]) tiers.push_back(kLevelNames[level]);
  }
  return {{"name", flags.directory.empty() ? "the reference job" : flags.directory},
          {"tiers", tiers},
          {"restart_seconds", trial.job.restart_seconds},
          {"node_loss", trial.node_share}};
}

Status check_plot(const EvalFlags& flags) {
  std::error_code error;
  for (const std::string& input : {flags.trace, flags.policy}) {
    if (std::filesystem::equivalent(flags.plot, input, error))
      return Error{"--plot would overwrite " + input, "name another file"};
  }
  return check_output_file(flags.directory.empty() ? kDefaultJobDirectory : flags.directory,
                           flags.plot);
}

}  // namespace

Result<failures::FailureTrace> read_trace(const std::string& path,
                                          const failures::TraceFlags& reading) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return errno_error("cannot read " + path, "check --trace");
  if (S_ISDIR(info.st_mode)) return Error{path + " is a directory", "give --trace a file"};
  if (std::cmp_greater(info.st_size, failures::kMostTraceBytes)) {
    return Error{fmt::format("{} is larger than {}", path, size_text(failures::kMostTraceBytes)),
                 "keep only its failures, or a part of its time"};
  }
  auto trace = failures::parse_trace(REPRISE_TRY(read_file(path)), reading);
  return trace ? std::move(trace) : trace.error().within(path);
}

Result<int> evaluate_policies(const EvalFlags& flags) {
  if (!flags.plot.empty()) REPRISE_TRY(check_plot(flags));
  const Network network =
      flags.policy.empty() ? shipped_policy() : REPRISE_TRY(read_policy(flags.policy));
  const failures::FailureTrace trace = REPRISE_TRY(read_trace(flags.trace, flags.reading));
  std::vector<double> moments = REPRISE_TRY(moments_of(flags, trace.seconds));
  const Trial trial = REPRISE_TRY(trial_from(flags, std::move(moments)));
  if (isatty(STDERR_FILENO) != 0) say("simulating, which takes some seconds");
  const Evaluation result = evaluate(trial, network);

  Document comparison = comparison_of(result);
  const size_t count = trial.failure_seconds.size();
  comparison["trace"] = {{"reading", trace.reading},
                         {"failures", trace.seconds.size()},
                         {"moments", count},
                         {"mean_gap_seconds", trial.failure_seconds.back() / (count - 1)},
                         {"simulated", result.failures},
                         {"replays", result.replays}};
  comparison["job"] = job_of(flags, trial);
  if (!flags.plot.empty()) REPRISE_TRY(write_output(flags.plot, comparison_svg(comparison)));
  REPRISE_TRY(
      write_output("", flags.json ? json_text(comparison, 2) + "\n" : comparison_text(comparison)));
  return 0;
}

}  // namespace reprise::cli
