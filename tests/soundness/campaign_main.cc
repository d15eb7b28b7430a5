// Runs as many generated launches and regions against the oracle as it is asked to.
#include <fmt/core.h>

#include <charconv>
#include <map>
#include <string_view>

#include "tests/soundness/campaign.h"

namespace {

using Options = std::map<std::string_view, uint64_t>;

constexpr const char* kUsage =
    "usage: soundness_campaign [--launches N] [--regions N] [--seed N]\n"
    "Checks cases, from that seed on, until so many launches have completed and so many regions\n"
    "have been replayed. Exits 1 if the analysis was unsound for any.\n";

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
  Options options{{"--launches", 100'000}, {"--regions", 20'000}, {"--seed", 1}};
  if (!parse(argc, argv, options)) {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  reprise::soundness::Campaign campaign;
  size_t reported = 0;
  const auto report_failures = [&] {
    for (; reported < campaign.failures().size(); ++reported) {
      fmt::print("{}\n", campaign.failures()[reported].report);
      std::fflush(stdout);
    }
  };
  for (uint64_t seed = options["--seed"]; campaign.counts().completed < options["--launches"];
       ++seed) {
    campaign.run_launch_case(seed);
    report_failures();
  }
  for (uint64_t seed = options["--seed"]; campaign.regions().regions < options["--regions"];
       ++seed) {
    campaign.run_region_case(seed);
    report_failures();
  }
  fmt::print("{}", campaign.summary());
  return campaign.failures().empty() ? 0 : 1;
}
