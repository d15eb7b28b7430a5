#include "tests/soundness/sass_campaign.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace reprise::soundness {
namespace {

constexpr size_t kReasonsShown = 40;

GeneratedModule module_of(uint64_t seed) {
  Dice dice(seed);
  return generate_for_ptxas(dice, fmt::format("kernel{}", seed));
}

// With N for each word that is a number. Digits inside a name, as of an opcode, stay.
std::string without_numbers(std::string_view reason) {
  std::string text;
  for (size_t at = 0; at < reason.size();) {
    if (std::isdigit(reason[at]) == 0 || (at > 0 && reason[at - 1] != ' ')) {
      text += reason[at++];
      continue;
    }
    while (at < reason.size() && std::isalnum(reason[at]) != 0) ++at;
    text += 'N';
  }
  return text;
}

void add(Counts& counts, Verdict verdict) {
  ++counts.completed;
  counts.bounded += verdict != Verdict::kUnknown;
  counts.judged_idempotent += verdict == Verdict::kIdempotent;
}

std::string row_of(std::string_view name, const SassCampaign::Tally& tally) {
  const auto share = [&](uint64_t count) {
    return 100 * static_cast<double>(count) /
           static_cast<double>(std::max<uint64_t>(tally.sass.completed, 1));
  };
  return fmt::format("{:<12}{:>8}{:>10}{:>9.1f}%{:>9.1f}%{:>11.1f}%{:>9.1f}%\n", name,
                     tally.kernels, tally.sass.completed, share(tally.sass.bounded),
                     share(tally.ptx.bounded), share(tally.sass.judged_idempotent),
                     share(tally.ptx.judged_idempotent));
}

}  // namespace

Result<SassCampaign> SassCampaign::make(SassOptions options, Tampering tampering) {
  REPRISE_CHECK(!options.targets.empty() && options.kernels_per_module > 0);
  bench::Toolchain tools = REPRISE_TRY(bench::Toolchain::find(options.cache));
  return SassCampaign(std::move(options), std::move(tools), std::move(tampering));
}

bench::Target SassCampaign::target_of(uint64_t seed) const {
  return options_.targets[seed / options_.kernels_per_module % options_.targets.size()];
}

std::string SassCampaign::options_for(uint64_t seed) const {
  const bench::Target target = target_of(seed);
  return fmt::format("--sass --arch {} --level {} --kernels {} --each {}{}{} --seed {}",
                     target.arch, target.level, options_.kernels_per_module,
                     options_.launches_per_kernel, options_.cache.empty() ? "" : " --cache ",
                     options_.cache, seed);
}

Result<bench::CompiledModule> SassCampaign::compile(uint64_t first_seed, uint64_t count) const {
  std::string ptx = module_header();
  const size_t header_bytes = ptx.size();
  std::vector<std::string> names;
  for (uint64_t i = 0; i < count; ++i) {
    const GeneratedModule module = module_of(first_seed + i);
    ptx.append(module.ptx, header_bytes);
    names.push_back(module.kernels[0].name);
  }
  return bench::CompiledModule::of(tools_, std::move(ptx), target_of(first_seed), names);
}

Status SassCampaign::run_case(uint64_t seed, const Check& check) {
  const uint64_t size = options_.kernels_per_module;
  if (!last_module_.contains(seed / size)) {
    last_module_.clear();
    last_module_.emplace(seed / size, REPRISE_TRY(compile(seed / size * size, size)));
  }
  bench::CompiledModule* compiled = &last_module_.at(seed / size);
  std::optional<bench::CompiledModule> alone;  // One kernel is not to take the others with it.
  if (!compiled->rejection().empty()) compiled = &alone.emplace(REPRISE_TRY(compile(seed, 1)));
  if (!compiled->rejection().empty()) {
    rejections_[seed] = compiled->rejection();
    return {};
  }

  const GeneratedModule module = module_of(seed);
  bench::CompiledKernel kernel = REPRISE_TRY(compiled->summarize(module.kernels[0].name));
  const auto describe_code = [&, symbol = kernel.symbol] {
    const Result<std::string> path = tools_.keep(compiled->cubin());
    return fmt::format("Compiled for {}: {}\n", target_of(seed).name(),
                       path ? fmt::format("nvdisasm -c -fun {} {}", symbol, *path)
                            : "the cubin is lost: " + path.error().text());
  };
  Subject subject = load_generated(module, tampering_);
  subject.judge_from(module.kernels[0].name, std::move(kernel));
  check({module, subject, options_for(seed), describe_code});
  return {};
}

void SassCampaign::count(uint64_t seed, const Findings& findings, Verdict from_ptx) {
  Tally& tally = tallies_[target_of(seed)];
  add(tally.sass, findings.verdict);
  add(tally.ptx, from_ptx);
  if (findings.verdict != Verdict::kUnknown) return;
  Reason& reason = reasons_[without_numbers(findings.reason)];
  if (reason.bounded_from_ptx == 0) reason.example_seed = seed;
  ++reason.launches;
  reason.bounded_from_ptx += from_ptx != Verdict::kUnknown;
}

Status SassCampaign::run_launch_case(uint64_t seed) {
  return run_case(seed, [&](const Campaign::Case& it) {
    ++tallies_[target_of(seed)].kernels;
    Subject from_ptx = load_generated(it.module, {});
    Dice dice(~seed);
    campaign_.check_launches(
        dice, it, options_.launches_per_kernel, [&](const Trial& trial, const Findings& findings) {
          if (findings.undisturbed.outcome.ok())
            count(seed, findings, from_ptx.judge(trial.launch, trial.memory).verdict);
        });
  });
}

Status SassCampaign::run_huge_case(uint64_t seed) {
  return run_case(seed, [&](const Campaign::Case& it) {
    Dice dice(seed << 32);
    campaign_.check_huge_launches(dice, it);
  });
}

std::string SassCampaign::summary() const {
  std::string text;
  std::vector<std::pair<std::string, Reason>> reasons(reasons_.begin(), reasons_.end());
  std::ranges::stable_sort(reasons, std::greater{},
                           [](const auto& it) { return it.second.bounded_from_ptx; });
  if (!reasons.empty()) {
    text += fmt::format("{:>8}{:>12}{:>8}{:>12}  Reason ({} in all)\n", "Unknown", "PTX bounds",
                        "seed", "for", reasons.size());
  }
  reasons.resize(std::min(reasons.size(), kReasonsShown));
  for (const auto& [words, reason] : reasons) {
    text += fmt::format("{:>8}{:>12}{:>8}{:>12}  {}\n", reason.launches, reason.bounded_from_ptx,
                        reason.example_seed, target_of(reason.example_seed).name(), words);
  }
  if (!tallies_.empty()) {
    text += fmt::format("\n{:<12}{:>8}{:>10}{:>10}{:>10}{:>12}{:>10}\n", "For", "kernels",
                        "completed", "bounded", "from PTX", "idempotent", "from PTX");
    Tally all;
    for (const auto& [target, tally] : tallies_) {
      text += row_of(target.name(), tally);
      all.kernels += tally.kernels;
      for (const auto way : {&Tally::sass, &Tally::ptx}) {
        (all.*way).completed += (tally.*way).completed;
        (all.*way).bounded += (tally.*way).bounded;
        (all.*way).judged_idempotent += (tally.*way).judged_idempotent;
      }
    }
    text += row_of("all", all) + "\n";
  }
  text += fmt::format("{} kernels not accepted by ptxas\n", rejections_.size());
  for (const auto& [seed, said] : rejections_) {
    text += fmt::format("  seed {}, {}: {}\n", seed, target_of(seed).name(), said);
  }
  return text + campaign_.summary();
}

}  // namespace reprise::soundness
