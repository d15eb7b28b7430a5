// Runs as many generated launches and regions against the oracle as it is asked to.
#include <fmt/core.h>

#include <charconv>
#include <map>
#include <string_view>

#include "tests/soundness/campaign.h"

namespace {

using reprise::soundness::Campaign;
using Options = std::map<std::string_view, uint64_t>;

constexpr const char* kUsage =
    "usage: soundness_campaign [--launches N] [--huge N] [--regions N] [--seed N]\n"
    "Checks cases, from that seed on, until so many launches have completed, so many huge ones "
    "have\n"
    "been sampled and so many regions replayed. Exits 1 if the analysis was unsound for any.\n";

bool parse(int argc, char** argv, Options& options) {
  for (int i = 1; i < argc; i += 2) {
    const auto option = options.find(argv[i]);
    if (option == options.end() || i + 1 == argc) return false;
    const std::string_view text = argv[i + 1];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), option->second);
    if (error != std::errc{} || end != text.end()) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  Options options{{"--launches", 0}, {"--huge", 0}, {"--regions", 0}, {"--seed", 1}};
  if (!parse(argc, argv, options) ||
      options["--launches"] + options["--huge"] + options["--regions"] == 0) {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  Campaign campaign;
  size_t reported = 0;
  const auto run = [&](void (Campaign::*run_case)(uint64_t), auto done, uint64_t wanted) {
    for (uint64_t seed = options["--seed"]; done() < wanted; ++seed) {
      (campaign.*run_case)(seed);
      for (; reported < campaign.failures().size(); ++reported) {
        fmt::print("{}\n", campaign.failures()[reported].report);
        std::fflush(stdout);
      }
    }
  };
  run(
      &Campaign::run_launch_case, [&] { return campaign.counts().completed; },
      options["--launches"]);
  run(&Campaign::run_huge_case, [&] { return campaign.huge().bounded; }, options["--huge"]);
  run(&Campaign::run_region_case, [&] { return campaign.regions().regions; }, options["--regions"]);
  fmt::print("{}", campaign.summary());
  return campaign.failures().empty() ? 0 : 1;
}
