#include "coordinator/supervisor/run_options.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "coordinator/policy/policy_file.h"
#include "coordinator/supervisor/injections.h"

namespace reprise {
namespace {

constexpr uint64_t kMostRanks = 4096;
using Units = std::map<std::string_view, double>;

std::optional<uint64_t> parse_count(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<uint64_t> parse_quantity(std::string_view text, const Units& units) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  const auto unit = units.find(std::string_view(end, text.end()));
  // The bound leaves room to add a time to the clock's.
  if (unit == units.end() || !(value >= 0 && value * unit->second < 1e18)) return std::nullopt;
  return std::llround(value * unit->second);
}

Status one_of(const char* flag, const std::string& value, const std::vector<std::string>& choices) {
  if (std::find(choices.begin(), choices.end(), value) != choices.end()) return {};
  return Error{fmt::format("{} {}: unknown value", flag, value),
               fmt::format("use one of {}", fmt::join(choices, ", "))};
}

Status parse_observing(const RunFlags& flags, msg::Plan& plan) {
  REPRISE_TRY(one_of("--analysis", flags.analysis, {"auto", "ptx", "sass", "off"}));
  REPRISE_TRY(one_of("--profile", flags.profile, {"sampled", "off"}));
  const Result<uint64_t> undo_bytes = parse_size(flags.undo_bytes);
  if (!undo_bytes) return undo_bytes.error().within("--undo-bytes");
  plan.agents.rank = {
      .analysis = flags.analysis != "off",
      .undo_bytes = *undo_bytes,
      .verdicts = !flags.verdicts_file.empty(),
      .profile = flags.profile == "off" ? msg::ProfileMode::kOff : msg::ProfileMode::kSampled,
      .listing = flags.analysis == "auto"   ? msg::ListingChoice::kEither
                 : flags.analysis == "sass" ? msg::ListingChoice::kSass
                                            : msg::ListingChoice::kPtx};
  if (flags.levelled) {
    plan.agents.rank.profile = flags.levelled->mode;
    plan.agents.rank.awaits_analysis = true;
    plan.limit_nanoseconds = flags.levelled->limit.count();
  }
  return {};
}

Status parse_operating(const RunFlags& flags, msg::Plan& plan) {
  plan.metrics_file = flags.metrics_file;
  plan.hook_command = flags.hook_command;
  plan.limits_restarts = !flags.max_restarts.empty();
  if (plan.limits_restarts)
    plan.restarts_left =
        REPRISE_TRY(parse_number("--max-restarts", flags.max_restarts, 0, UINT32_MAX));
  return {};
}

Status parse_every(std::string_view text, msg::Plan& plan) {
  constexpr std::string_view kLaunches = "launches";
  constexpr std::string_view kSteps = "steps";
  if (text.ends_with(kLaunches)) {
    plan.agents.rank.every_launches =
        parse_count(text.substr(0, text.size() - kLaunches.size())).value_or(0);
  } else if (text.ends_with(kSteps)) {
    plan.agents.rank.every_steps =
        parse_count(text.substr(0, text.size() - kSteps.size())).value_or(0);
    if (plan.agents.rank.every_steps != 0) return {};
  } else if (const auto period = parse_duration(text)) {
    plan.every_nanoseconds = period->count();
  }
  if (plan.agents.rank.every_launches != 0 || plan.every_nanoseconds != 0) return {};
  return Error{fmt::format("--every {}: not a period above zero", text),
               "write it like 30s, 5m, 200launches or 100steps"};
}

Result<double> parse_share(const std::string& option, const std::string& text) {
  double share = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), share);
  if (error != std::errc() || end != text.data() + text.size() || !(share >= 0 && share <= 1))
    return Error{option + " " + text + ": not a share", "give one from 0 to 1, like 0.01"};
  return share;
}

Status parse_audit(const RunFlags& flags, msg::RankSettings& settings) {
  settings.audit_rate = REPRISE_TRY(parse_share("--check-footprints", flags.check_footprints));
  if (settings.audit_rate == 0) return {};
  if (flags.analysis == "off" || flags.unprotected)
    return Error{"--check-footprints needs analysis", "leave one of the options out"};
  if (!flags.injections.empty()) {
    return Error{"--check-footprints would take an injected fault for a wrong footprint",
                 "leave one of the options out"};
  }
  settings.awaits_analysis = true;
  return {};
}

Status parse_faults(const RunFlags& flags, msg::Plan& plan) {
  const double rate = REPRISE_TRY(parse_share("--verify-launches", flags.verify_launches));
  plan.agents.rank.verify_rate = rate;
  if (rate != 0 && (flags.analysis == "off" || flags.no_recovery))
    return Error{"--verify-launches needs analysis, and recovery", "leave one of the options out"};
  if (flags.unprotected && !flags.injections.empty()) {
    return Error{"--inject cannot be used with --unprotected, which intercepts nothing",
                 "use --no-recovery in its place"};
  }
  plan.no_recovery = plan.agents.rank.forwards_preemption = flags.no_recovery;
  plan.injections = REPRISE_TRY(parse_injections(flags.injections, plan.ranks));
  return {};
}

Status parse_storing(const RunFlags& flags, msg::Plan& plan) {
  REPRISE_TRY(one_of("--recipes", flags.recipes, {"auto", "always", "never"}));
  REPRISE_TRY(one_of("--share", flags.share, {"auto", "off"}));
  REPRISE_TRY(one_of("--cut", flags.cut, {"auto", "anywhere"}));
  REPRISE_TRY(one_of("--tier", flags.tier, {"auto", "local", "partner", "job"}));
  plan.keep = REPRISE_TRY(parse_keep(flags.keep));
  if (flags.recipes != "auto")
    plan.recipes = flags.recipes == "always" ? msg::RecipeUse::kAlways : msg::RecipeUse::kNever;
  if (flags.staging_bytes != "auto") {
    const Result<uint64_t> staging_bytes = parse_size(flags.staging_bytes);
    if (!staging_bytes) return staging_bytes.error().within("--staging-bytes");
    plan.agents.staging_bytes = std::max<uint64_t>(*staging_bytes, 1);
  }
  plan.ranks_store_all = flags.share == "off";
  plan.cuts_anywhere = flags.cut == "anywhere" || plan.agents.rank.every_steps != 0;
  if (flags.tier == "job" || (flags.tier == "auto" && flags.local_directory.empty())) return {};
  if (flags.local_directory.empty())
    return Error{"--tier " + flags.tier + " needs node-local storage", "name it with --local-dir"};
  if (flags.tier == "partner" && plan.ranks == 1)
    return Error{"--tier partner needs a second rank", "use --tier local or --tier job"};
  plan.any_tier = flags.tier == "auto";
  plan.tier = flags.tier == "local" || plan.ranks == 1 ? msg::Tier::kLocal : msg::Tier::kPartner;
  return {};
}

Status parse_policy(const std::string& name, msg::Placement& placement) {
  if (name.empty() || name == "learned") return {};
  if (name == "analytic" || name == "young-daly") {
    placement.rule = name == "analytic" ? msg::PolicyRule::kAnalytic : msg::PolicyRule::kYoungDaly;
    return {};
  }
  if (access(name.c_str(), F_OK) != 0) {
    return Error{"--policy " + name + ": neither a policy's name nor a file",
                 "use learned, analytic, young-daly, or a file from `reprise policy train`"};
  }
  placement.network = policy::format_policy(REPRISE_TRY(policy::read_policy(name)), name);
  return {};
}

Status parse_placement(const RunFlags& flags, msg::Placement& placement) {
  if (!flags.policy.empty() && !flags.every.empty())
    return Error{"--every and --policy both say when to checkpoint", "leave one of them out"};
  REPRISE_TRY(parse_policy(flags.policy, placement));
  if (!flags.mtbf.empty())
    placement.prior_nanoseconds = REPRISE_TRY(parse_period("--mtbf", flags.mtbf)).count();
  if (!flags.max_loss.empty())
    placement.max_loss_nanoseconds =
        REPRISE_TRY(parse_period("--max-loss", flags.max_loss)).count();
  if (!flags.deadline.empty()) {
    const Deadline deadline =
        Clock::now() + REPRISE_TRY(parse_period("--deadline", flags.deadline));
    placement.deadline_nanoseconds = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  }
  return {};
}

Status parse_watching(const RunFlags& flags, msg::Plan& plan) {
  REPRISE_TRY(one_of("--launcher", flags.launcher, {"auto", "mpirun", "srun"}));
  if (flags.address.find_first_of(" \t\n:") != std::string::npos)
    return Error{"--address " + flags.address + ": not a host", "give a name or an IPv4 address"};
  const auto node_timeout = REPRISE_TRY(parse_period("--node-timeout", flags.node_timeout));
  if (node_timeout < std::chrono::seconds(1))
    return Error{"--node-timeout " + flags.node_timeout + ": too short", "give at least 1s"};
  plan.node_timeout_nanoseconds = node_timeout.count();
  plan.watches_hangs = flags.hang_timeout != "off";
  if (plan.watches_hangs && flags.hang_timeout != "auto")
    plan.hang_timeout_nanoseconds =
        REPRISE_TRY(parse_period("--hang-timeout", flags.hang_timeout)).count();
  if (!plan.watches_hangs && std::ranges::count(plan.injections, msg::InjectionKind::kHang,
                                                &msg::PlannedInjection::kind) != 0)
    return Error{"an injected hang would last for ever", "leave --hang-timeout off out"};
  if (!flags.grace.empty())
    plan.placement.grace_nanoseconds = REPRISE_TRY(parse_period("--grace", flags.grace)).count();
  return {};
}

}  // namespace

Result<uint64_t> parse_number(const char* flag, const std::string& text, uint64_t least,
                              uint64_t most) {
  const std::optional<uint64_t> value = parse_count(text);
  if (value && *value >= least && *value <= most) return *value;
  return Error{fmt::format("{} {}: not a whole number in its range", flag, text),
               fmt::format("give one from {} to {}", least, most)};
}

Result<uint32_t> parse_keep(const std::string& value) {
  const uint64_t keep = parse_count(value).value_or(0);
  if (keep != 0 && keep <= UINT32_MAX) return static_cast<uint32_t>(keep);
  return Error{"--keep " + value + ": not a number of checkpoints", "give one of at least 1"};
}

Status check_device_flag(const std::string& value) {
  return one_of("--device", value, {"auto", "gpu", "cpu"});
}

Result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  const auto value =
      parse_quantity(text, {{"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}});
  if (!value)
    return Error{fmt::format("`{}` is not a time", text), "write it like 500ms, 2s or 5m"};
  return std::chrono::nanoseconds(*value);
}

Result<std::chrono::nanoseconds> parse_period(const char* flag, const std::string& text) {
  Result<std::chrono::nanoseconds> period = parse_duration(text);
  if (!period) return period.error().within(flag);
  if (period->count() == 0)
    return Error{fmt::format("{} {}: not a time above zero", flag, text),
                 "write it like 30m or 8h"};
  return period;
}

Result<uint64_t> parse_size(std::string_view text) {
  const auto value =
      parse_quantity(text, {{"", 1}, {"B", 1}, {"KiB", kKiB}, {"MiB", kMiB}, {"GiB", kGiB}});
  if (!value)
    return Error{fmt::format("`{}` is not a size", text), "write it like 0, 64KiB or 1GiB"};
  return *value;
}

Result<msg::Plan> plan_from(const RunFlags& flags) {
  if (flags.command.empty()) {
    return Error{"no command to run", "put it after `--`, as in: reprise run -n 4 -- ./train"};
  }
  if (flags.directory.empty()) return Error{"--dir is empty", "name a directory"};
  const uint64_t ranks = parse_count(flags.ranks).value_or(0);
  if (ranks == 0 || ranks > kMostRanks) {
    return Error{fmt::format("-n {}: not a number of ranks", flags.ranks),
                 fmt::format("give one from 1 to {}", kMostRanks)};
  }
  REPRISE_TRY(check_device_flag(flags.device));
  REPRISE_TRY(one_of("--save", flags.save, {"auto", "driver"}));

  msg::Plan plan{.ranks = static_cast<uint32_t>(ranks)};
  REPRISE_TRY(parse_observing(flags, plan));
  REPRISE_TRY(parse_operating(flags, plan));
  if (!flags.every.empty()) REPRISE_TRY(parse_every(flags.every, plan));
  REPRISE_TRY(parse_placement(flags, plan.placement));
  REPRISE_TRY(parse_storing(flags, plan));
  REPRISE_TRY(parse_faults(flags, plan));
  REPRISE_TRY(parse_audit(flags, plan.agents.rank));
  REPRISE_TRY(parse_watching(flags, plan));
  return plan;
}

}  // namespace reprise
