// The probes that are jobs under `reprise run`.
#include <cuda.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "checkpoint/catalog/event_log.h"
#include "common/base/scratch.h"
#include "coordinator/probes/prober.h"
#include "coordinator/supervisor/installation.h"

namespace reprise {
namespace {

constexpr uid_t kNobody = 65534;
constexpr const char* kHasCuda =
    "import torch; raise SystemExit(0 if torch.cuda.is_available() else 'it has no CUDA device')";
// The profiler, which is CUPTI, is on from before the first kernel.
constexpr const char* kCountedStep = R"(
import json, torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    layers = torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    model = torch.nn.Sequential(*layers).cuda()
    model(torch.randn(32, 64, device="cuda")).square().mean().backward()
    torch.optim.Adam(model.parameters()).step()
    torch.cuda.synchronize()
profile.export_chrome_trace("trace.json")
print(sum(event.get("cat") == "kernel" for event in json.load(open("trace.json"))["traceEvents"]))
)";

Finding skipped(std::string why) { return {.grade = Grade::kSkip, .text = std::move(why)}; }
Finding failed(std::string why) { return {.grade = Grade::kFail, .text = std::move(why)}; }
Finding no_checkpoints() { return skipped("it needs checkpoints, which do not work here"); }

std::string job_in(const std::string& folder) { return folder + "/job"; }

}  // namespace

Trial Prober::run_job(const Job& job, const std::string& folder,
                      const std::vector<std::string>& options) {
  ChildSpec spec{.argv = {reprise_, "run", "--no-probes", "--dir", job_in(folder), "--device",
                          device_.name, "-n", std::to_string(job.ranks), "--save",
                          job.save == msg::SaveMode::kAgent ? "auto" : "driver"},
                 .environment = job.settings_by_run,
                 .directory = folder,
                 .user = job.user};
  spec.environment.emplace_back("NCCL_DEBUG=WARN");
  std::ranges::copy(kApartFromTheUsersJob, std::back_inserter(spec.environment));
  if (job.user) spec.environment.push_back("HOME=" + folder);
  if (!options_.criu.empty()) spec.environment.push_back("REPRISE_CRIU=" + options_.criu);
  spec.argv.insert(spec.argv.end(), options.begin(), options.end());
  spec.argv.emplace_back("--");
  spec.argv.insert(spec.argv.end(), job.command.begin(), job.command.end());
  return attempt(*children_, spec, options_.limit);
}

Finding Prober::survive(const Job& job) {
  if (options_.criu.empty()) return skipped("it needs CRIU");
  const Result<Scratch> folder = Scratch::make(job.ranks);
  if (!folder) return failed(folder.error().text());
  if (job.user && chown(folder->path().c_str(), *job.user, *job.user) != 0) {
    return skipped(errno_error("cannot act as another user").text());
  }
  // The kill comes one launch after a checkpoint, which a rollback lets commit.
  std::vector<std::string> options = {"--every", "4launches", "--inject", "kill:launch=5"};
  Job run = job;
  if (!job.settings_by_run.empty()) {
    options = {"--inject", "preempt:launch=3"};
    run.settings_by_run = {job.settings_by_run.front()};
    const Trial first = run_job(run, folder->path(), options);
    if (first.status != kExitRunAgain) return failed(first.complaint());
    run.settings_by_run = {job.settings_by_run.back()};
  }
  const Trial trial = run_job(run, folder->path(), options);
  const Result<JobHistory> history = read_history(job_in(folder->path()));
  // Without a checkpoint the job still ends well, by starting again.
  if (trial.status != 0 || !history || history->committed == 0 || history->abandoned != 0 ||
      history->rollbacks + history->relaunches != 1) {
    return failed(trial.complaint());
  }
  return {.text = job.on_success};
}

Finding Prober::restore_with_nccl(msg::SaveMode save) {
  if (facts_.nccl_library.empty()) return skipped("it needs NCCL");
  if (device_.devices == 1 && facts_.devices.front().compute_mode != CU_COMPUTEMODE_DEFAULT) {
    return skipped("two ranks cannot share the only GPU");
  }
  return survive({.save = save,
                  .command = {program_, "job_with_nccl"},
                  .ranks = 2,
                  .on_success = "two ranks make their communicator again, and get the same bits"});
}

Finding Prober::restore_with_forked_child() {
  const auto save = working_save();
  if (!save) return no_checkpoints();
  return survive({.save = *save,
                  .command = {program_, "job_with_forked_child"},
                  .on_success = "a job comes back with a child that it forked after using CUDA"});
}

Finding Prober::restore_without_root() {
  const auto save = working_save();
  if (!save) return no_checkpoints();
  if (geteuid() != 0) return {.text = "every probe here has run without root"};
  const Trial reach =
      attempt(*children_, {.argv = {reprise_, "--version"}, .user = kNobody}, options_.limit);
  if (reach.status != 0)
    return skipped("other users cannot run Reprise from where it is: " + reach.complaint());
  return survive({.save = *save,
                  .command = {program_, "job"},
                  .user = kNobody,
                  .on_success = "a job of the user `nobody` comes back too"});
}

Finding Prober::restore_with_other_devices() {
  const auto save = working_save();
  if (!save) return no_checkpoints();
  // Only devices that we were given are used. With one, a list that ends in a bad entry means the
  // same.
  const std::string given = visible_devices();
  const std::string all = !given.empty() ? given : facts_.devices.size() > 1 ? "0,1" : "0";
  const std::string first = all.substr(0, all.find(','));
  const std::string second =
      first == all ? first + ",-1" : all.substr(first.size() + 1) + "," + first;
  return survive(
      {.save = *save,
       .command = {program_, "job"},
       .settings_by_run = {fmt::format("{}={}", kVisibleDevices, first),
                           fmt::format("{}={}", kVisibleDevices, second)},
       .on_success = fmt::format("a job of devices {} resumes under {}", first, second)});
}

Finding Prober::count_pytorch_launches() {
  const Result<std::string> python = find_program("python3");
  if (!python) return skipped("it needs PyTorch, and there is no python3");
  const Trial look =
      attempt(*children_, {.argv = {*python, "-c", kHasCuda}, .environment = device_.environment},
              options_.limit);
  if (!look.status) return failed("importing PyTorch: " + look.complaint());
  if (look.status != 0) {
    const std::string why = look.complaint();
    const size_t last = why.rfind(" | ");  // Of a traceback.
    return skipped("it needs PyTorch with CUDA in python3: " +
                   why.substr(last == std::string::npos ? 0 : last + 3));
  }
  const Result<Scratch> folder = Scratch::make(1);
  if (!folder) return failed(folder.error().text());
  const Job job{.save = working_save().value_or(msg::SaveMode::kDriver),
                .command = {*python, "-c", kCountedStep}};
  const Trial trial = run_job(job, folder->path(), {"--every", "10h"});
  const Result<JobHistory> history = read_history(job_in(folder->path()));
  if (trial.status != 0 || !history) return failed(trial.complaint());
  const std::string counted = trial.out.substr(trial.out.rfind('\n') + 1);
  const std::string seen = std::to_string(history->launches.total);
  return {.grade = counted == seen && seen != "0" ? Grade::kPass : Grade::kFail,
          .text = fmt::format("in a training step CUPTI counts {} launches, and the interceptor {}",
                              counted, seen)};
}

}  // namespace reprise
