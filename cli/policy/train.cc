#include <unistd.h>

#include "checkpoint/catalog/event_log.h"
#include "cli/policy/policy.h"
#include "cli/report/document.h"
#include "cli/report/output_file.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "coordinator/policy/policy_file.h"
#include "coordinator/policy/training/logged_runs.h"
#include "coordinator/policy/training/trainer.h"
#include "coordinator/service/decision_log.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {
namespace {

constexpr uint64_t kMostRounds = 100'000;

// Before the minutes of training.
Status check_destination(const TrainFlags& flags) {
  if (flags.file.empty()) return Error{"--out is empty", "name a file"};
  REPRISE_TRY(check_output_file(kDefaultJobDirectory, flags.file));
  for (const std::string& directory : flags.directories)
    REPRISE_TRY(check_output_file(directory, flags.file));
  if (access(flags.file.c_str(), F_OK) == 0 && !policy::read_policy(flags.file))
    return Error{flags.file + " exists, and holds no policy",
                 "remove it, or name another with --out"};
  return {};
}

Status add_logged(const std::string& directory, std::vector<policy::Experience>& logged) {
  REPRISE_TRY(read_job_identity(directory));
  const std::vector<policy::Experience> own = policy::experiences_from(
      read_decisions(JobPaths(directory)), REPRISE_TRY(read_events(directory)));
  if (own.empty()) {
    return Error{"the job in " + directory + " has logged no decisions to learn from",
                 "run it past its second checkpoint, without --every; or leave this --dir out"};
  }
  say("{} decisions from {}", own.size(), directory);
  logged.insert(logged.end(), own.begin(), own.end());
  return {};
}

}  // namespace

Result<int> train_policy(const TrainFlags& flags) {
  policy::Training training{.seed = REPRISE_TRY(parse_number("--seed", flags.seed, 0, UINT64_MAX))};
  if (!flags.rounds.empty())
    training.rounds = REPRISE_TRY(parse_number("--rounds", flags.rounds, 1, kMostRounds));
  REPRISE_TRY(check_destination(flags));
  for (const std::string& directory : flags.directories)
    REPRISE_TRY(add_logged(directory, training.logged));

  Document result{{"file", flags.file},
                  {"seed", training.seed},
                  {"rounds", training.rounds},
                  {"logged_decisions", training.logged.size()}};
  const std::string origin =
      fmt::format("reprise policy train --seed {} --rounds {}, with {} logged decisions",
                  training.seed, training.rounds, training.logged.size());
  const uint32_t rounds = training.rounds;
  const Deadline began = Clock::now();
  const policy::Network network =
      policy::train(std::move(training), [&](const policy::Round& round) {
        const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
        say("round {} of {}: error {:.3f} over {} decisions; about {} left", round.number, rounds,
            round.error, round.experiences,
            policy::time_text(seconds / round.number * (rounds - round.number)));
        result["error"] = round.error;
      });
  const std::string text = policy::format_policy(network, origin);
  if (!policy::parse_policy(text)) return Error{"the training diverged", "try another --seed"};
  REPRISE_TRY(publish_file(flags.file, bytes_of(text)));
  if (flags.json) {
    fmt::print("{}\n", json_text(result, 2));
  } else {
    fmt::print("wrote {0}; give `--policy {0}` to `run` or to `policy eval`\n", flags.file);
  }
  return 0;
}

}  // namespace reprise::cli
