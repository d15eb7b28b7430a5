#include "coordinator/supervisor/launcher.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <regex>
#include <set>

#include "common/base/environment.h"
#include "common/base/files.h"
#include "common/base/random.h"

namespace reprise {
namespace {

using Words = std::vector<std::string>;

constexpr std::chrono::seconds kLauncherExitLimit{5};
constexpr size_t kHostsAskedAtOnce = 64;

// Programs choose their GPU by these, which only mpirun sets.
constexpr const char* kRankSettings =
    "OMPI_COMM_WORLD_RANK=${OMPI_COMM_WORLD_RANK-$SLURM_PROCID} "
    "OMPI_COMM_WORLD_SIZE=${OMPI_COMM_WORLD_SIZE-$SLURM_NTASKS} "
    "OMPI_COMM_WORLD_LOCAL_RANK=${OMPI_COMM_WORLD_LOCAL_RANK-$SLURM_LOCALID}";

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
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

Words with_settings(const Words& settings, const Words& command) {
  if (settings.empty()) return command;
  Words words{"/usr/bin/env"};
  append(words, settings);
  if (command.front().find('=') != std::string::npos)
    append(words, {"/bin/sh", "-c", R"(exec "$@")", "sh"});
  append(words, command);
  return words;
}

// mpirun puts its own folder first, where `python3` is the system's and not the user's.
Words with_our_path(const Words& command) {
  const std::string path = variable("PATH");
  return path.empty() ? command : with_settings({"PATH=" + path}, command);
}

Words in_each_rank(const Launcher& launcher, const Words& command) {
  std::string script;
  if (launcher.kind != Launcher::Kind::kMpirun) script = fmt::format("export {}; ", kRankSettings);
  if (launcher.shares_devices) {
    const std::string_view all = kSharingSettings;
    // The last of them holds only on one host.
    script +=
        fmt::format("export {}; ", launcher.spans_hosts ? all.substr(0, all.rfind(' ')) : all);
  }
  Words words;
  if (!script.empty()) words = {"/bin/sh", "-c", script + R"(exec "$@")", "sh"};
  append(words, command);
  return words;
}

Result<std::string> write_host_file(const Launcher& launcher) {
  const std::string path = fmt::format("{}/hosts-{:x}", launcher.scratch, random_u64());
  REPRISE_TRY(publish_file(path, bytes_of(fmt::format("{}\n", fmt::join(launcher.hosts, "\n")))));
  return path;
}

// On another host, mpirun gives a rank only the variables that it is told to. Values stay out of
// its arguments.
Words forwarding(Words settings) {
  const std::regex name(R"(([A-Za-z]\w*)=)");
  const std::regex of_a_host("(OMPI_|PMIX_|SSH_|SLURM).*|HOSTNAME|PWD|OLDPWD|SHLVL|DISPLAY");
  append(settings, whole_environment());
  std::set<std::string> names;
  for (const std::string& setting : settings) {
    const std::string head = setting.substr(0, setting.find('=') + 1);
    std::smatch found;
    if (std::regex_match(head, found, name) && !std::regex_match(found.str(1), of_a_host))
      names.insert(found[1]);
  }
  Words words;
  for (const std::string& each : names) append(words, {"-x", each});
  return words;
}

Status use_mpirun(const Launcher& launcher, bool passes_stdin, ChildSpec& spec) {
  append(spec.argv,
         {launcher.program, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n",
          std::to_string(launcher.ranks), "--stdin", passes_stdin ? "0" : "none"});
  if (!launcher.hosts.empty()) {
    append(spec.argv, {"--hostfile", REPRISE_TRY(write_host_file(launcher)), "--map-by", "seq"});
    append(spec.argv, forwarding(launcher.environment));
    return {};
  }
  // Every rank runs on this host, so mpirun need not look for ssh, nor at an allocation.
  append(spec.environment, {"OMPI_MCA_plm=isolated", "OMPI_MCA_ras=^slurm"});
  // So that a killed launcher leaves nothing behind.
  append(spec.environment, {"OMPI_MCA_orte_tmpdir_base=" + launcher.scratch,
                            "OMPI_MCA_btl_vader_backing_directory=" + launcher.scratch});
  return {};
}

Status use_srun(const Launcher& launcher, bool passes_stdin, ChildSpec& spec) {
  append(spec.argv,
         {launcher.program, "--export=ALL", "--kill-on-bad-exit", "--overlap", "--overcommit",
          "--distribution=arbitrary", "--ntasks=" + std::to_string(launcher.ranks),
          passes_stdin ? "--input=0" : "--input=none"});
  if (variable("SLURM_MPI_TYPE").empty()) spec.argv.emplace_back("--mpi=pmix");
  // Some versions of srun do not take this from the job.
  if (const std::string cores = variable("SLURM_CPUS_PER_TASK"); !cores.empty())
    spec.argv.push_back("--cpus-per-task=" + cores);
  spec.environment.push_back("SLURM_HOSTFILE=" + REPRISE_TRY(write_host_file(launcher)));
  // The file says where the ranks go, and these would contradict it.
  append(spec.environment, {"SLURM_NTASKS_PER_NODE", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"});
  return {};
}

}  // namespace

Result<ChildSpec> Launcher::spec(const Words& command, const Words& settings,
                                 bool passes_stdin) const {
  ChildSpec spec{.environment = environment};
  Words started;
  if (kind == Kind::kMpirun) {
    REPRISE_TRY(use_mpirun(*this, passes_stdin, spec));
    for (const std::string& setting : settings) append(spec.argv, {"-x", setting});
    started = with_our_path(hidden_from_mpirun(command));
  } else {
    started = with_settings(settings, command);
  }
  if (kind == Kind::kSrun) REPRISE_TRY(use_srun(*this, passes_stdin, spec));
  append(spec.argv, in_each_rank(*this, started));
  return spec;
}

Result<Words> find_silent_hosts(Children& children, const Launcher& launcher, const Words& hosts,
                                Clock::duration limit) {
  const Fd nowhere = REPRISE_TRY(open_file("/dev/null", O_WRONLY));
  Words silent;
  for (size_t first = 0; first < hosts.size(); first += kHostsAskedAtOnce) {
    std::vector<pid_t> asked;
    for (size_t i = first; i < std::min(hosts.size(), first + kHostsAskedAtOnce); ++i) {
      Launcher single = launcher;
      single.ranks = 1;
      single.hosts = {hosts[i]};
      ChildSpec spec = REPRISE_TRY(single.spec({"true"}));
      spec.descriptors = {{STDOUT_FILENO, nowhere.get()}, {STDERR_FILENO, nowhere.get()}};
      asked.push_back(REPRISE_TRY(children.start(spec)));
    }
    const Deadline deadline = Clock::now() + limit;
    for (size_t i = 0; i < asked.size(); ++i) {
      children.wait_unless_stopped(asked[i], deadline);
      if (children.status_of(asked[i]) != 0) silent.push_back(hosts[first + i]);
    }
    REPRISE_TRY(children.end_all());
  }
  return silent;
}

Result<int> launch_unprotected(Children& children, const Launcher& launcher, const Words& command,
                               const Words& settings) {
  ChildSpec spec = REPRISE_TRY(launcher.spec(command, settings, !isatty(STDIN_FILENO)));
  spec.death_signal = SIGTERM;  // Only the launcher would end these ranks.
  const pid_t child = REPRISE_TRY(children.start(spec));

  children.wait_unless_stopped(child, Deadline::max());
  const int status = children.status_of(child).value_or(128 + SIGTERM);
  children.signal(child, SIGTERM);
  children.wait_for(child, Clock::now() + kLauncherExitLimit);
  REPRISE_TRY(children.end_all());
  return status;
}

}  // namespace reprise
