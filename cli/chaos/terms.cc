#include "cli/chaos/terms.h"

#include "cli/policy/policy.h"
#include "cli/report/output_file.h"
#include "common/base/log.h"
#include "coordinator/supervisor/casting.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli::chaos {
namespace {

constexpr const char* kDefaultRuns = "20";
constexpr uint64_t kMostRuns = 1'000'000;
constexpr uint64_t kMostFaults = 100;

Status check_combination(const ChaosFlags& flags) {
  if (flags.command.empty())
    return Error{"no command to test", "put it after `--`, as in: reprise chaos -n 4 -- ./train"};
  if (!flags.injections.empty() && !(flags.faults.empty() && flags.trace.empty()))
    return Error{"--inject leaves nothing for --faults or --trace to choose", "leave one out"};
  const failures::TraceFlags& reading = flags.reading;
  if (flags.trace.empty() &&
      (!reading.where.empty() ||
       !(reading.time_column + reading.time_unit + reading.date_order).empty()))
    return Error{"there is no trace to read in that way", "name one with --trace"};
  if (!flags.check.empty() &&
      flags.ignored_lines.size() + flags.masks.size() + flags.ignored_files.size() != 0)
    return Error{"--check replaces the comparison, so nothing can be left out of it",
                 "use either it, or --ignore, --mask and --ignore-file"};
  if (flags.run_options.contains("--every") && flags.run_options.contains("--policy"))
    return Error{"--every and --policy both say when to checkpoint", "leave one of them out"};
  return flags.junit.empty() ? Status() : check_output_file(kDefaultJobDirectory, flags.junit);
}

// Those that the undisturbed runs go without. `run` itself checks the rest, at the first of them.
Status check_later_options(const ChaosFlags& flags, const std::vector<std::string>& kinds) {
  RunFlags run{.ranks = flags.ranks, .injections = flags.injections, .command = flags.command};
  if (flags.injections.empty() && has_kind(kinds, "hang")) run.injections = {"hang:launch=0"};
  for (const auto& [name, value] : flags.run_options) {
    if (name == "--every") run.every = value;
    if (name == "--policy") run.policy = value;
    if (name == "--hang-timeout") run.hang_timeout = value;
  }
  REPRISE_TRY(plan_from(run));
  return {};
}

}  // namespace

std::string ranks_of(const ChaosFlags& flags) {
  RunFlags run{
      .ranks = flags.ranks, .has_ranks = flags.has_ranks, .fresh = true, .command = flags.command};
  if (flags.run_options.contains("--device")) run.device = flags.run_options.at("--device");
  return Cast::of(run, false, false).ranks;
}

Result<Terms> terms_of(const ChaosFlags& flags) {
  REPRISE_TRY(check_combination(flags));
  Terms terms;
  terms.draw.kinds = REPRISE_TRY(choose_kinds(flags));
  REPRISE_TRY(check_later_options(flags, terms.draw.kinds));
  terms.ranks = REPRISE_TRY(parse_number("-n", flags.ranks, 1, UINT32_MAX));
  const char* usual_runs = flags.injections.empty() ? kDefaultRuns : "1";
  terms.draw.runs = REPRISE_TRY(
      parse_number("--runs", flags.runs.empty() ? usual_runs : flags.runs, 1, kMostRuns));
  terms.draw.seed = REPRISE_TRY(parse_number("--seed", flags.seed, 0, UINT64_MAX));
  terms.draw.most_faults = REPRISE_TRY(parse_number("--most", flags.most, 1, kMostFaults));
  if (!flags.timeout.empty()) terms.limit = REPRISE_TRY(parse_period("--timeout", flags.timeout));
  terms.comparison = REPRISE_TRY(Comparison::from(flags, terms.ranks));
  if (!flags.trace.empty()) {
    const failures::FailureTrace trace = REPRISE_TRY(read_trace(flags.trace, flags.reading));
    say("{} failures in {}: {}", trace.seconds.size(), flags.trace, trace.reading);
    terms.trace_seconds = trace.seconds;
  }
  return terms;
}

}  // namespace reprise::cli::chaos
