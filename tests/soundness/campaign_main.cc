// Runs as many generated launches and regions against the oracle as it is asked to.
#include <fmt/core.h>

#include <charconv>
#include <map>
#include <string_view>

#include "tests/soundness/sass_campaign.h"

namespace reprise::soundness {
namespace {

constexpr const char* kUsage =
    R"(usage: soundness_campaign [--launches N] [--huge N] [--regions N] [OPTION...]
Checks cases until so many launches have completed, so many huge ones have been sampled and so
many regions replayed. Exits 1 if the analysis was unsound for any, and 2 if it cannot go on.
  --seed N        the first case (1)
  --stop N        end after so many cases with a violation
  --verbose       name each case before it runs
  --sass          take the summaries from machine code; not with --regions. It allows:
  --arch A,...    architectures (80,90,100)
  --level L,...   levels of optimisation (0,1,2,3)
  --kernels N     kernels in a module (32)
  --each N        launches of a kernel (32)
  --cache FOLDER  keep cubins and listings there for the next run
)";

// An analysis that bounds nothing would never reach its count of huge launches.
constexpr uint64_t kMostFruitlessCases = 500;

struct Options {
  uint64_t launches = 0;
  uint64_t huge = 0;
  uint64_t regions = 0;
  uint64_t seed = 1;
  uint64_t stop = UINT64_MAX;
  bool is_verbose = false;
  bool is_sass = false;
  std::string archs = "80,90,100";
  std::string levels = "0,1,2,3";
  SassOptions sass;
};

bool parse(std::span<char*> words, Options& options) {
  const std::map<std::string_view, bool*> flags{{"--verbose", &options.is_verbose},
                                                {"--sass", &options.is_sass}};
  const std::map<std::string_view, std::string*> texts{
      {"--arch", &options.archs}, {"--level", &options.levels}, {"--cache", &options.sass.cache}};
  const std::map<std::string_view, uint64_t*> numbers{
      {"--launches", &options.launches},
      {"--huge", &options.huge},
      {"--regions", &options.regions},
      {"--seed", &options.seed},
      {"--stop", &options.stop},
      {"--kernels", &options.sass.kernels_per_module},
      {"--each", &options.sass.launches_per_kernel}};
  bool needs_sass = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view name = words[i];
    if (flags.contains(name)) {
      *flags.at(name) = true;
      continue;
    }
    if (++i == words.size()) return false;
    const std::string_view text = words[i];
    needs_sass |= texts.contains(name) || name == "--kernels" || name == "--each";
    if (texts.contains(name)) {
      *texts.at(name) = text;
      continue;
    }
    if (!numbers.contains(name)) return false;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), *numbers.at(name));
    if (error != std::errc{} || end != text.end()) return false;
  }
  return (options.launches | options.huge | options.regions) != 0 && options.stop != 0 &&
         options.sass.kernels_per_module != 0 && options.sass.launches_per_kernel != 0 &&
         (options.is_sass ? options.regions == 0 : !needs_sass);
}

std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t comma = 0; comma != std::string_view::npos; list.remove_prefix(comma + 1)) {
    comma = list.find(',');
    items.push_back(list.substr(0, comma));
  }
  return items;
}

// Prints each failure as it comes.
Status run_until(const Options& options, const Campaign& campaign, uint64_t wanted,
                 const uint64_t& done, const std::function<Status(uint64_t)>& run_case) {
  const std::vector<Failure>& failures = campaign.failures();
  uint64_t fruitless = 0;
  for (uint64_t seed = options.seed; done < wanted && failures.size() < options.stop; ++seed) {
    if (options.is_verbose) fmt::print(stderr, "seed {}\n", seed);
    const uint64_t done_before = done;
    size_t reported = failures.size();
    REPRISE_TRY(run_case(seed));
    if (wanted == 1 && reported < failures.size()) wanted = 0;  // One case was to be repeated.
    for (; reported < failures.size(); ++reported) fmt::print("{}\n", failures[reported].report);
    std::fflush(stdout);
    fruitless = done == done_before ? fruitless + 1 : 0;
    if (fruitless == kMostFruitlessCases)
      return Error{fmt::format("{} cases in a row gave nothing to check", fruitless)};
  }
  return {};
}

Status run_from_ptx(const Options& options, Campaign& campaign) {
  const auto run = [&](uint64_t wanted, const uint64_t& done,
                       void (Campaign::*run_case)(uint64_t)) {
    return run_until(options, campaign, wanted, done, [&](uint64_t seed) {
      (campaign.*run_case)(seed);
      return Status{};
    });
  };
  REPRISE_TRY(run(options.launches, campaign.counts().completed, &Campaign::run_launch_case));
  REPRISE_TRY(run(options.huge, campaign.huge().bounded, &Campaign::run_huge_case));
  return run(options.regions, campaign.regions().regions, &Campaign::run_region_case);
}

Status run_from_sass(const Options& options, SassCampaign& sass) {
  const Campaign& campaign = sass.campaign();
  REPRISE_TRY(run_until(options, campaign, options.launches, campaign.counts().completed,
                        [&](uint64_t seed) { return sass.run_launch_case(seed); }));
  return run_until(options, campaign, options.huge, campaign.huge().bounded,
                   [&](uint64_t seed) { return sass.run_huge_case(seed); });
}

// Whether the analysis was sound.
Result<bool> run(Options options) {
  if (!options.is_sass) {
    Campaign campaign;
    const Status status = run_from_ptx(options, campaign);
    fmt::print("{}", campaign.summary());
    if (!status) return status.error();
    return campaign.failures().empty();
  }
  for (const std::string_view level : items_of(options.levels)) {
    for (const std::string_view arch : items_of(options.archs)) {
      options.sass.targets.push_back(REPRISE_TRY(bench::Target::parse(arch, level)));
    }
  }
  SassCampaign sass = REPRISE_TRY(SassCampaign::make(options.sass));
  const Status status = run_from_sass(options, sass);
  fmt::print("{}", sass.summary());
  if (!status) return status.error();
  return sass.campaign().failures().empty();
}

}  // namespace
}  // namespace reprise::soundness

int main(int argc, char** argv) {
  reprise::soundness::Options options;
  if (!parse(std::span(argv, argc).subspan(1), options)) {
    fmt::print(stderr, "{}", reprise::soundness::kUsage);
    return 2;
  }
  const reprise::Result<bool> is_sound = run(options);
  if (is_sound) return *is_sound ? 0 : 1;
  fmt::print(stderr, "soundness_campaign: {}\n", is_sound.error().text());
  return 2;
}
