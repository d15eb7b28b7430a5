#include "tests/soundness/campaign.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/soundness/huge_launch.h"
#include "tests/soundness/sequence_generator.h"

namespace reprise::soundness {
namespace {

constexpr int kLaunchesPerKernel = 8;
// More than an evaluator remembers.
constexpr int kLaunchesOfLongSeries = 200;
constexpr unsigned kKernelsPerModule = 4;
constexpr int kSequencesPerModule = 4;

Memory with_other_contents(Dice& dice, Memory memory) {
  for (const DeviceRange& mapping : memory.mappings()) {
    const Contents contents = dice.percent(50) ? Contents::kNoise : Contents::kSmallWords;
    std::ranges::copy(random_contents(dice, mapping.size_bytes(), contents),
                      memory.bytes(mapping).begin());
  }
  return memory;
}

std::string row_of(std::string_view name, const Counts& counts) {
  return fmt::format("{:<18}{:>10}{:>10}{:>12}{:>12}\n", name, counts.completed, counts.bounded,
                     counts.judged_idempotent, counts.really_idempotent);
}

std::string code_of(const Campaign::Case& it) { return it.describe_code ? it.describe_code() : ""; }

}  // namespace

void Campaign::count(const Findings& findings, const Features& features) {
  ++launches_;
  if (!findings.undisturbed.outcome.ok()) return;
  const auto add_to = [&](Counts& counts) {
    ++counts.completed;
    counts.bounded += findings.verdict != Verdict::kUnknown;
    counts.judged_idempotent += findings.verdict == Verdict::kIdempotent;
    counts.really_idempotent += findings.is_idempotent;
  };
  add_to(counts_);
  for (size_t feature = 0; feature < kFeatureCount; ++feature) {
    if (features[feature]) add_to(by_feature_[feature]);
  }
}

void Campaign::fail(std::vector<Violation> violations, std::string_view options,
                    std::string_view work, std::string_view ptx) {
  std::string report = fmt::format("Unsound. Repeat with: soundness_campaign {}\n", options);
  for (const Violation& violation : violations) {
    report += fmt::format("Rule '{}': {}\n", name_of(violation.rule), violation.text);
  }
  report += work;
  for (size_t line = 1; !ptx.empty(); ++line) {
    const size_t length = std::min(ptx.find('\n'), ptx.size() - 1) + 1;
    report += fmt::format("/*{:4}*/ {}", line, ptx.substr(0, length));
    ptx.remove_prefix(length);
  }
  failures_.push_back({std::move(violations), std::move(report)});
}

void Campaign::run_launch_case(uint64_t seed) {
  Dice dice(seed);
  const GeneratedModule module = generate_module(dice, 1);
  Subject subject = load_generated(module, tampering_);
  const int launches = dice.below(200) == 0 ? kLaunchesOfLongSeries : kLaunchesPerKernel;
  check_launches(dice, {module, subject, fmt::format("--seed {}", seed)}, launches, {});
}

void Campaign::check_launches(Dice& dice, const Case& it, uint64_t launches,
                              const Witness& witness) {
  const GeneratedKernel& kernel = it.module.kernels[0];
  LaunchSeries series(dice, it.subject, kernel);
  ++kernels_;
  for (; launches > 0; --launches) {
    const Trial* trial = series.next();
    if (trial == nullptr) continue;
    const Memory other = with_other_contents(dice, trial->memory);
    Findings findings = check_launch(it.subject, trial->launch, trial->memory,
                                     {.seed = dice.next(),
                                      .other_contents = &other,
                                      .indices_may_stray = kernel.has_loaded_index,
                                      .max_steps = kMaxSteps});
    if (const exec::Outcome& outcome = findings.undisturbed.outcome;
        outcome.fault == exec::Fault::kUnsupported) {
      findings.violations.push_back(
          {Rule::kWellFormed, "the oracle cannot run it: " + outcome.detail});
    }
    count(findings, trial->features);
    if (witness) witness(*trial, findings);
    if (findings.violations.empty()) continue;
    return fail(std::move(findings.violations), it.options + " --launches 1",
                fmt::format("{}\nJudged {}: {}\n{}", describe(trial->launch, kernel),
                            name_of(findings.verdict), findings.reason, code_of(it)),
                it.module.ptx);
  }
}

void Campaign::run_huge_case(uint64_t seed) {
  Dice dice(seed << 32);
  const GeneratedModule module = generate_module(dice, 1);
  Subject subject = load_generated(module, tampering_);
  check_huge_launches(dice, {module, subject, fmt::format("--seed {}", seed)});
}

void Campaign::check_huge_launches(Dice& dice, const Case& it) {
  const GeneratedKernel& kernel = it.module.kernels[0];
  for (int left = kLaunchesPerKernel; left > 0; --left) {
    const HugeLaunch huge = generate_huge_launch(dice, kernel);
    Findings findings = check_sample(it.subject, huge);
    if (findings.undisturbed.accesses != 0) {
      ++huge_.bounded;
      huge_.judged_idempotent += findings.verdict == Verdict::kIdempotent;
    }
    if (findings.violations.empty()) continue;
    return fail(std::move(findings.violations), it.options + " --huge 1",
                describe(huge.launch, kernel) + "\n" + code_of(it), it.module.ptx);
  }
}

void Campaign::run_region_case(uint64_t seed) {
  Dice dice(~seed);
  const GeneratedModule module = generate_module(dice, kKernelsPerModule);
  Subject subject = load_generated(module, tampering_);
  for (int i = 0; i < kSequencesPerModule; ++i) {
    const Sequence sequence = generate_sequence(dice, subject, module);
    const RegionOptions options{
        .seed = dice.next(),
        .undo_budget_bytes = dice.pick<uint64_t>({kGiB, kGiB, kGiB, 2 * kKiB, 0}),
        .close_cost_bytes = dice.pick<uint64_t>({kGiB, kGiB, kKiB, 0}),
        .max_steps = kMaxSteps,
        .tampering = region_tampering_};
    std::vector<Violation> violations =
        check_regions(subject, sequence.operations, sequence.memory, options, regions_);
    if (violations.empty()) continue;
    return fail(std::move(violations), fmt::format("--seed {} --regions 1", seed),
                describe(sequence, module), module.ptx);
  }
}

std::string Campaign::summary() const {
  std::string text;
  if (launches_ != 0) {
    text += fmt::format("{} launches of {} kernels\n{:<18}{:>10}{:>10}{:>12}{:>12}\n", launches_,
                        kernels_, "With", "completed", "bounded", "idempotent", "by oracle");
    for (size_t feature = 0; feature < kFeatureCount; ++feature) {
      text += row_of(name_of(static_cast<Feature>(feature)), by_feature_[feature]);
    }
    text += row_of("all", counts_);
  }
  if (huge_.bounded != 0) {
    text += fmt::format("{} huge launches sampled, all bounded and {} idempotent\n", huge_.bounded,
                        huge_.judged_idempotent);
  }
  if (regions_.regions != 0) {
    text += fmt::format(
        "{} regions ({} on several streams) of {} operations ({} graphs, {} of them idempotent), "
        "{} replays; {} operations "
        "unprotected; {} bytes copied aside, {} written without a copy\n",
        regions_.regions, regions_.regions_on_several_streams, regions_.operations, regions_.graphs,
        regions_.idempotent_graphs, regions_.replays, regions_.unprotected_operations,
        regions_.copied_bytes, regions_.skipped_bytes);
  }
  return text + fmt::format("{} cases with a violation\n", failures_.size());
}

}  // namespace reprise::soundness
