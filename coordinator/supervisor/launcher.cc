#include "coordinator/supervisor/launcher.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/protocol/coordinator_address.h"

namespace reprise {
namespace {

using coordinator::LaunchEnd;

constexpr std::chrono::seconds kListenLimit{120};
constexpr std::chrono::seconds kLauncherExitLimit{5};

ChildSpec mpirun_spec(const Launcher& launcher, const std::vector<std::string>& options,
                      const std::vector<std::string>& command) {
  ChildSpec spec{.argv = {launcher.mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to",
                          "none", "-n", std::to_string(launcher.ranks)},
                 .environment = launcher.environment};
  spec.argv.insert(spec.argv.end(), options.begin(), options.end());
  if (launcher.shares_devices) {
    spec.argv.insert(
        spec.argv.end(),
        {"/bin/sh", "-c", fmt::format(R"(export {}; exec "$@")", kSharingSettings), "sh"});
  }
  spec.argv.insert(spec.argv.end(), command.begin(), command.end());
  // Every rank runs on this host, so mpirun need not look for ssh.
  spec.environment.emplace_back("OMPI_MCA_plm=isolated");
  // So that a killed launcher leaves nothing behind.
  spec.environment.push_back("OMPI_MCA_orte_tmpdir_base=" + launcher.scratch);
  spec.environment.push_back("OMPI_MCA_btl_vader_backing_directory=" + launcher.scratch);
  return spec;
}

// mpirun takes a few words for its own wherever they stand. A shell hides them.
std::vector<std::string> hidden_from_mpirun(const std::vector<std::string>& command) {
  const bool plain = std::none_of(command.begin(), command.end(), [](const std::string& word) {
    return word == ":" || (word.starts_with('-') && (word.ends_with("mca") || word == "-am"));
  });
  if (plain) return command;
  std::string line = "exec";
  for (const std::string& word : command) {
    line += " '";
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += "'";
  }
  return {"/bin/sh", "-c", line};
}

// False if the coordinator has ended instead.
Result<bool> await_listening(Children& children, int news) {
  const Deadline deadline = Clock::now() + kListenLimit;
  while (!wait_readable(news, Clock::now())) {
    if (children.interrupted_twice()) return false;
    if (Clock::now() >= deadline) {
      return Error{fmt::format("the coordinator did not start within {} s", kListenLimit.count())};
    }
    children.wait(deadline, news);
  }
  char byte = 0;
  return read(news, &byte, 1) == 1;
}

// The coordinator has the deadlines of a running job.
void attend(Children& children, pid_t coordinator, pid_t mpirun) {
  bool told_stop = false;
  bool told_gone = false;
  while (!children.status_of(coordinator) && !children.interrupted_twice()) {
    if (children.stop_asked() && !std::exchange(told_stop, true)) {
      children.signal(coordinator, coordinator::kStopSignal);
    }
    if (children.status_of(mpirun) && !std::exchange(told_gone, true)) {
      children.signal(coordinator, coordinator::kLauncherGoneSignal);
    }
    children.wait(Deadline::max());
  }
}

Result<LaunchEnd> run_launch(Children& children, const Launcher& launcher,
                             const ProtectedParts& parts, const msg::Plan& plan) {
  const std::string plan_file = launcher.scratch + "/plan";
  REPRISE_TRY(publish_file(plan_file, msg::encode(plan)));
  Pipe news = REPRISE_TRY(make_pipe());
  const pid_t coordinator = REPRISE_TRY(children.start(
      {.argv = {parts.coordinator, plan_file},
       .blocked_signals = {coordinator::kStopSignal, coordinator::kLauncherGoneSignal},
       .descriptors = {{coordinator::kNewsFd, news.write_end.get()}}}));
  news.write_end.reset();
  if (!REPRISE_TRY(await_listening(children, news.read_end.get()))) {
    // With this status it has said why, and another would say the same.
    children.wait_for(coordinator, Clock::now() + kLauncherExitLimit);
    const bool refused = children.status_of(coordinator) == kExitOurFailure;
    return LaunchEnd{refused ? Outcome::kRefused : Outcome::kLost};
  }

  ChildSpec spec = mpirun_spec(launcher, {"--stdin", "none"}, {parts.agent, plan.agents.directory});
  spec.descriptors[STDOUT_FILENO] = STDERR_FILENO;  // Our stdout is the application's alone.
  const pid_t mpirun = REPRISE_TRY(children.start(spec));
  attend(children, coordinator, mpirun);

  LaunchEnd end;
  if (!children.status_of(coordinator)) return end;
  if (read(news.read_end.get(), &end, sizeof end) != sizeof end) {
    say("the coordinator has gone, with status {}", *children.status_of(coordinator));
    return LaunchEnd{};
  }
  if (end.outcome != Outcome::kLost) children.wait_for(mpirun, Clock::now() + kLauncherExitLimit);
  return end;
}

}  // namespace

Result<LaunchEnd> launch_protected(Children& children, const Launcher& launcher,
                                   const ProtectedParts& parts, const msg::Plan& plan) {
  Result<LaunchEnd> end = run_launch(children, launcher, parts, plan);
  REPRISE_TRY(children.end_all());
  unlink(coordinator_address_file(plan.agents.directory).c_str());
  return end;
}

Result<int> launch_unprotected(Children& children, const Launcher& launcher,
                               const std::vector<std::string>& command,
                               const std::vector<std::string>& settings) {
  std::vector<std::string> words{"--stdin", isatty(STDIN_FILENO) ? "none" : "0"};
  for (const std::string& setting : settings) words.insert(words.end(), {"-x", setting});
  ChildSpec spec = mpirun_spec(launcher, words, hidden_from_mpirun(command));
  spec.death_signal = SIGTERM;  // Only mpirun would end these ranks.
  const pid_t mpirun = REPRISE_TRY(children.start(spec));

  while (!children.status_of(mpirun) && !children.stop_asked()) children.wait(Deadline::max());
  const int status = children.status_of(mpirun).value_or(128 + SIGTERM);
  children.signal(mpirun, SIGTERM);
  children.wait_for(mpirun, Clock::now() + kLauncherExitLimit);
  REPRISE_TRY(children.end_all());
  return status;
}

}  // namespace reprise
