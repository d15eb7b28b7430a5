// simulate: runs seeded schedules of the protocol. docs/simulation.md is its manual.
#include <charconv>
#include <cstdio>

#include "tests/simulation/world.h"

namespace reprise::simulation {
namespace {

constexpr int kMostFailuresShown = 20;

struct Options {
  uint64_t seed = 1;
  uint64_t schedules = 0;
  bool traces = false;
  bool plants_all = false;
  Bug bug = Bug::kNone;
};

bool parse_number(std::string_view text, uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

bool parse_bug(std::string_view name, Options& options) {
  for (const PlantedBug& planted : kPlantedBugs) {
    if (name == planted.name) options.bug = planted.bug;
  }
  options.plants_all = name == "all";
  return options.plants_all || options.bug != Bug::kNone;
}

std::optional<Options> parse(std::span<char*> words) {
  Options options;
  bool has_seed = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view option = words[i];
    if (option == "--trace") {
      options.traces = true;
      continue;
    }
    const std::string_view value = ++i < words.size() ? words[i] : "";
    has_seed |= option == "--seed";
    const bool is_good = option == "--seed" ? parse_number(value, options.seed)
                         : option == "--schedules"
                             ? parse_number(value, options.schedules)
                             : option == "--plant" && parse_bug(value, options);
    if (!is_good) return std::nullopt;
  }
  if (options.schedules == 0) options.schedules = has_seed ? 1 : 1000;
  return options;
}

std::optional<Violation> run_schedule(uint64_t seed, Bug bug, bool traces, Tally& tally) {
  try {
    World(seed, bug, traces, tally).run();
    return std::nullopt;
  } catch (const Violation& violation) {
    return violation;
  }
}

bool run_schedules(const Options& options) {
  Tally tally;
  int failures = 0;
  for (uint64_t i = 0; i < options.schedules; ++i) {
    const auto violation = run_schedule(options.seed + i, options.bug, options.traces, tally);
    if (violation && ++failures <= kMostFailuresShown)
      fmt::print("--seed {}: {}: {}\n", options.seed + i, violation->invariant, violation->detail);
  }
  fmt::print(
      "{} schedules, {} violations: {} events, {} faults and requests, {} checkpoints committed "
      "and {} abandoned, {} re-executions, {} rollbacks, {} relaunches, {} takeovers\n",
      options.schedules, failures, tally.events, tally.faults, tally.commits, tally.abandoned,
      tally.replays, tally.rollbacks, tally.relaunches, tally.takeovers);
  return failures == 0;
}

// A find counts only if its seed repeats it event for event, and passes without the bug.
bool finds(const PlantedBug& planted, const Options& options) {
  for (uint64_t seed = options.seed; seed - options.seed < options.schedules; ++seed) {
    Tally first;
    Tally again;
    const auto violation = run_schedule(seed, planted.bug, false, first);
    if (!violation) continue;
    fmt::print("--plant {} --seed {}: {}: {}\n", planted.name, seed, violation->invariant,
               violation->detail);
    const auto repeated = run_schedule(seed, planted.bug, false, again);
    if (repeated && repeated->detail == violation->detail && again.events == first.events &&
        !run_schedule(seed, Bug::kNone, false, again))
      return true;
    fmt::print("that does not repeat, or does so without the bug\n");
    return false;
  }
  fmt::print("{} goes unnoticed\n", planted.name);
  return false;
}

bool finds_all(const Options& options) {
  bool found = true;
  for (const PlantedBug& planted : kPlantedBugs) found &= finds(planted, options);
  return found;
}

}  // namespace
}  // namespace reprise::simulation

int main(int argc, char** argv) {
  using namespace reprise::simulation;
  const std::optional<Options> options = parse(std::span(argv + 1, argc - 1));
  if (!options) {
    fmt::print(stderr, "usage: simulate [--seed S] [--schedules N] [--trace] [--plant BUG|all]\n");
    for (const PlantedBug& planted : kPlantedBugs) fmt::print(stderr, "  {}\n", planted.name);
    return 2;
  }
  setlinebuf(stdout);  // A machine that fails a check of its own aborts.
  return (options->plants_all ? finds_all(*options) : run_schedules(*options)) ? 0 : 1;
}
