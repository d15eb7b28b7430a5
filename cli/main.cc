// The `reprise` command: reads the command line and calls one verb.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "checkpoint/store/envelope.h"
#include "cli/command_line.h"
#include "cli/settings.h"
#include "common/base/build_info.h"
#include "common/base/log.h"
#include "common/protocol/job_event.h"
#include "coordinator/policy/policy_file.h"
#include "coordinator/supervisor/job_format.h"
#include "coordinator/supervisor/run.h"

namespace reprise::cli {
namespace {

std::string version_text() {
  return fmt::format(
      "reprise {}\ncommit {}\njob directory format {}\nstore format {}\npolicy file format {}",
      version(), commit(), kJobFormat, kStoreFormat, policy::kPolicyFormat);
}

// The words that name the verb, such as "policy train", as far as they have been parsed.
std::string parsed_verb(const CLI::App& app) {
  if (app.get_subcommands().empty()) return {};
  const CLI::App& verb = *app.get_subcommands().front();
  const std::string inner = parsed_verb(verb);
  return inner.empty() ? verb.get_name() : verb.get_name() + " " + inner;
}

std::string remedy_for_bad_words(const CLI::App& app, bool lacks_command) {
  if (const std::string verb = parsed_verb(app); !verb.empty()) {
    const std::vector<std::string> left = app.remaining(true);
    std::error_code error;
    const bool names_job =
        !left.empty() && std::filesystem::exists(left.front() + "/job.json", error);
    return fmt::format("{}{}see `reprise {} --help`",
                       names_job ? "a job's directory goes after --dir; " : "",
                       lacks_command ? "the command goes after `--`; " : "", verb);
  }
  std::vector<std::string> names;
  for (const CLI::App* verb : app.get_subcommands({})) names.push_back(verb->get_name());
  return fmt::format("the verbs are {} and {}; see `reprise --help`",
                     fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

Result<int> call_verb(CLI::App& app, Flags& flags) {
  const std::string name = parsed_verb(app);
  if (name.empty()) return Error{"no verb given", "see `reprise --help`"};
  CLI::App& verb = *app.get_subcommands().front();
  if (name == "run") {
    REPRISE_TRY(apply_settings(verb, verb, flags.settings_file));
    flags.run.has_ranks = verb.count("-n") != 0;
    return run_job(flags.run);
  }
  if (name == "profile") {
    flags.profile.run.has_ranks = verb.count("-n") != 0;
    return profile_command(flags.profile);
  }
  if (name == "chaos") {
    flags.chaos.has_ranks = verb.count("-n") != 0;
    return run_chaos(flags.chaos);
  }
  if (name == "analyze") return analyze(flags.analyze);
  if (name == "policy train") return train_policy(flags.train);
  if (name == "policy eval") return evaluate_policies(flags.eval);

  REPRISE_TRY(apply_settings(verb, *app.get_subcommand("run"), {}));
  if (name == "checkpoint") return checkpoint(flags.job);
  if (name == "status") return status(flags.job);
  if (name == "ls") return list(flags.job);
  if (name == "verify") return verify(flags.job);
  if (name == "gc") return collect(flags.job);
  if (name == "doctor") return doctor(flags.job, flags.doctor);
  REPRISE_CHECK(name == "report");
  flags.report.json = flags.job.json;
  return report(flags.job.directory, flags.report);
}

Result<int> dispatch(std::vector<std::string> words) {
  Flags flags;
  CLI::App app;
  define_command_line(app, flags, version_text());

  // The command is split off first, so that none of its words can be taken for ours.
  std::vector<std::string>* command = words.empty() ? nullptr : command_of(flags, words.front());
  if (const auto dashes = std::ranges::find(words, "--");
      command != nullptr && dashes != words.end()) {
    command->assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  if (command != nullptr)
    std::ranges::replace(words, std::string("-np"), "-n");  // As mpirun spells it.
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::ranges::reverse(words);  // As CLI11 takes them.
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    // CLI11 would list every word that is left, backwards.
    const std::vector<std::string> left = app.remaining(true);
    return Error{left.empty() ? error.what() : fmt::format("`{}` was not expected", left.front()),
                 remedy_for_bad_words(app, command != nullptr && command->empty())};
  }
  return call_verb(app, flags);
}

}  // namespace
}  // namespace reprise::cli

int main(int argc, char** argv) {
  reprise::Result<int> status = reprise::cli::dispatch({argv + 1, argv + argc});
  if (status && std::fflush(stdout) != 0) status = reprise::errno_error("cannot write to stdout");
  if (status) return *status;
  reprise::say_line(status.error().text());
  return reprise::kExitOurFailure;
}
