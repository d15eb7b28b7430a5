#include "coordinator/supervisor/slurm.h"

#include <ctime>
#include <regex>
#include <sstream>

#include "common/base/environment.h"
#include "common/base/log.h"
#include "coordinator/probes/trial.h"
#include "coordinator/supervisor/installation.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kCommandLimit{20};

Trial ask(Children& children, std::vector<std::string> argv) {
  return attempt(children, {.argv = std::move(argv), .environment = {"SLURM_TIME_FORMAT=%s"}},
                 kCommandLimit, OnStop::kGoOn);
}

// The first word after "NAME=" or "NAME = ".
std::string field(const std::string& text, const std::string& name) {
  std::smatch found;
  std::regex_search(text, found, std::regex(R"((^|\s))" + name + R"( *= *(\S+))"));
  return found[2];
}

// 0 for "None", "Unknown" and the like.
int64_t number(const std::string& text, const std::string& name) {
  return std::atoll(field(text, name).c_str());
}

// From "8(x2),4".
std::vector<uint32_t> tasks_of_each_node() {
  std::vector<uint32_t> tasks;
  std::istringstream runs(variable("SLURM_TASKS_PER_NODE"));
  for (std::string run; std::getline(runs, run, ',');) {
    const size_t times = run.find('x');
    tasks.insert(tasks.end(),
                 times == std::string::npos ? 1 : std::max(0, std::atoi(&run[times + 1])),
                 std::atoi(run.c_str()));
  }
  return tasks;
}

}  // namespace

std::optional<SlurmJob> SlurmJob::find(Children& children) {
  std::string id = variable("SLURM_JOB_ID");
  Result<std::string> scontrol = find_program("scontrol");
  if (id.empty() || !scontrol) return std::nullopt;
  // One task of an array has the id that stands for them all.
  if (const std::string task = variable("SLURM_ARRAY_TASK_ID"); !task.empty())
    id = variable("SLURM_ARRAY_JOB_ID") + "_" + task;
  return SlurmJob(children, id, scontrol.take());
}

std::string SlurmJob::show(const std::vector<std::string>& what) const {
  std::vector<std::string> argv{scontrol_, "show"};
  argv.insert(argv.end(), what.begin(), what.end());
  const Trial shown = ask(*children_, std::move(argv));
  if (shown.status == 0) return shown.out;
  say("Slurm does not show its {}: {}", what.front(), shown.complaint());
  return {};
}

bool SlurmJob::can_start_steps() {
  constexpr const char* kShellOfSalloc = "4294967290";
  return variable("SLURM_STEP_ID").empty() || variable("SLURM_STEP_ID") == kShellOfSalloc;
}

bool SlurmJob::was_requeued() { return std::atoi(variable("SLURM_RESTART_COUNT").c_str()) > 0; }

std::optional<std::string> SlurmJob::srun() const {
  Result<std::string> srun = find_program("srun");
  if (!srun) return std::nullopt;
  const Trial listed = ask(*children_, {*srun, "--mpi=list"});
  if ((listed.out + listed.err).find("pmix") == std::string::npos) return std::nullopt;
  return srun.take();
}

std::vector<HostOffer> SlurmJob::nodes() const {
  std::istringstream names(show({"hostnames", variable("SLURM_JOB_NODELIST")}));
  std::vector<HostOffer> nodes;
  for (std::string name; names >> name;) nodes.push_back({name});
  // Unless the user asked for tasks, these count processors.
  const std::vector<uint32_t> tasks = tasks_of_each_node();
  if (variable("SLURM_NTASKS").empty() || tasks.size() != nodes.size()) return nodes;
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i].slots = tasks[i];
  return nodes;
}

std::optional<Clock::duration> SlurmJob::time_left() const {
  const std::string job = show({"job", id_});
  const int64_t end = number(job, "EndTime");
  if (end == 0 || field(job, "TimeLimit") == "UNLIMITED") return std::nullopt;
  return std::chrono::seconds(end - std::time(nullptr));
}

std::optional<std::chrono::seconds> SlurmJob::grace() const {
  const std::string config = show({"config"});
  if (config.empty()) return std::nullopt;
  const std::string partition = show({"partition", variable("SLURM_JOB_PARTITION")});
  return std::chrono::seconds(number(config, "KillWait") + number(partition, "GraceTime"));
}

bool SlurmJob::is_being_preempted() const {
  const std::string job = show({"job", id_});
  return field(job, "JobState") == "RUNNING" && number(job, "PreemptTime") != 0;
}

void SlurmJob::requeue(std::string_view why) const {
  const std::string job = show({"job", id_});
  if (field(job, "JobState") != "RUNNING" || number(job, "BatchFlag") == 0) return;
  if (number(job, "Requeue") == 0)
    return say("{}, and Slurm may not requeue job {}: submit it again, with --requeue", why, id_);
  say("{}: requeueing Slurm job {}", why, id_);
  const Trial done = ask(*children_, {scontrol_, "requeue", id_});
  if (done.status != 0 && done.status != 128 + SIGTERM)
    say("cannot requeue it: {}; submit it again", done.complaint());
}

}  // namespace reprise
