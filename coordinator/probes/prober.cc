// The table of probes, and what they are remembered by. prober_jobs.cc has those that are jobs.
#include "coordinator/probes/prober.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "common/base/install_prefix.h"

namespace reprise {
namespace {

using msg::SaveMode;

constexpr const char* kNewDriver =
    "install driver 580 or later (`nvidia-smi` shows yours), and run `reprise doctor` again";
constexpr const char* kDriverSaves = "none is needed: `run` uses the slower --save driver";

// Changes when the file is replaced.
std::string version_of(const std::string& path) {
  struct stat info{};
  stat(path.c_str(), &info);
  return fmt::format("{} {} {}", path, info.st_size, info.st_mtime);
}

Result<DeviceFacts> parse_facts(const std::string& text) try {
  const auto json = nlohmann::json::parse(text.substr(text.rfind('\n') + 1));
  DeviceFacts facts{json.at("driver"),
                    json.at("cuda"),
                    {},
                    json.value("nccl", ""),
                    json.value("nccl_version", 0)};
  for (const auto& device : json.at("devices")) {
    facts.devices.push_back({device.at("name"), device.at("uuid"), device.at("compute_mode")});
  }
  return facts;
} catch (const nlohmann::json::exception&) {
  return Error{"the driver shows no device", "see `nvidia-smi` and CUDA_VISIBLE_DEVICES"};
}

}  // namespace

struct Prober::Probe {
  std::string name;
  const char* builds_on;  // Skipped unless that passes.
  Grade on_failure;       // Only a warning if some jobs are protected all the same.
  const char* remedy;
  std::function<Finding(Prober&)> run;  // By default, the experiment of its name.
};

const std::vector<Prober::Probe>& Prober::table() {
  const auto restore = [](SaveMode save) {
    return [save](Prober& self) {
      return self.survive({.save = save,
                           .command = {self.program_, "job"},
                           .on_success = "a job comes back from CRIU's image after a kill"});
    };
  };
  constexpr const char* kNoNccl =
      "put NCCL 2.28 or later first in LD_LIBRARY_PATH; a job without NCCL may use --no-probes";
  static const std::vector<Probe> probes = {
      {"driver_memory", nullptr, Grade::kFail, kNewDriver},
      {"pinned_memory", "driver_memory", Grade::kFail, kNewDriver},
      {"memory_pools", "driver_memory", Grade::kWarn, "allocate with cudaMalloc"},
      {"graphs", "driver_memory", Grade::kWarn, "launch kernels without a graph"},
      {"second_context", nullptr, Grade::kWarn,
       "for faster checkpoints, an administrator can run `nvidia-smi -c DEFAULT`"},
      {"agent_memory", "second_context", Grade::kWarn, kDriverSaves},
      // Apart from that one, which jobs that start together must all have room for.
      {"much_agent_memory", "agent_memory", Grade::kWarn,
       "try again with the GPU idle; if it fails then, use --save driver"},
      {"memory_after_fault", "second_context", Grade::kWarn, kDriverSaves},
      {"restore_agent", "agent_memory", Grade::kWarn, kDriverSaves, restore(SaveMode::kAgent)},
      {"restore_driver", "driver_memory", Grade::kFail, kNewDriver, restore(SaveMode::kDriver)},
      {"nccl_agent", "restore_agent", Grade::kWarn, kDriverSaves,
       [](Prober& self) { return self.restore_with_nccl(SaveMode::kAgent); }},
      {"nccl_driver", "restore_driver", Grade::kFail, kNoNccl,
       [](Prober& self) { return self.restore_with_nccl(SaveMode::kDriver); }},
      {"forked_child", nullptr, Grade::kWarn,
       "a forked child keeps something of this driver's that Reprise does not know of, so start "
       "children by exec: in PyTorch, multiprocessing_context=\"spawn\"",
       &Prober::restore_with_forked_child},
      {"without_root", nullptr, Grade::kWarn,
       "run `reprise doctor` as the user who will run jobs, or run them as root",
       &Prober::restore_without_root},
      {"visible_devices", nullptr, Grade::kWarn,
       "resume a job with the CUDA_VISIBLE_DEVICES that it began with",
       &Prober::restore_with_other_devices},
      {"pytorch_launches", nullptr, Grade::kWarn,
       "run PyTorch jobs with --save driver --analysis off, which depend on no launch being seen",
       &Prober::count_pytorch_launches}};
  return probes;
}

Result<Prober> Prober::open(Children& children, const DeviceChoice& device,
                            const Options& options) {
  Prober prober(children, device, options);
  prober.reprise_ = REPRISE_TRY(installed_part(kMainProgram));
  prober.program_ = REPRISE_TRY(installed_part("libexec/reprise/reprise-probe"));
  const Finding described = prober.experiment("describe");
  if (described.bad()) return Error{described.text, "see what `nvidia-smi` says"};
  prober.facts_ = REPRISE_TRY(parse_facts(described.text));
  prober.cache_.emplace(prober.cache_key());
  return prober;
}

std::string Prober::cache_key() const {
  utsname system{};
  uname(&system);
  std::vector<std::string> parts{
      fmt::format("{} {} uid {}", system.release, system.version, geteuid()),
      version_of(facts_.driver_library), version_of(facts_.nccl_library),
      version_of(options_.criu)};
  // Their kinds, and not their number.
  for (const DeviceFacts::Device& device : facts_.devices) {
    const std::string kind = fmt::format("{} mode {}", device.name, device.compute_mode);
    if (std::ranges::count(parts, kind) == 0) parts.push_back(kind);
  }
  for (const char* part : {"libexec/reprise/reprise-agent", "libexec/reprise/reprise-probe",
                           "lib/reprise/libreprise_interceptor.so"}) {
    if (const Result<std::string> path = installed_part(part)) parts.push_back(version_of(*path));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::vector<std::string> Prober::names() {
  std::vector<std::string> names;
  for (const Probe& probe : table()) names.push_back(probe.name);
  return names;
}

bool Prober::knows(const std::string& name) const {
  return found_.contains(name) || (options_.use_cache && cache_->find(name));
}

// Between two GPUs, NCCL takes other ways than between two ranks that share one.
std::string Prober::kept_as(const std::string& name) const {
  return name.starts_with("nccl") && facts_.devices.size() == 1 ? name + "_shared" : name;
}

const Finding& Prober::find(const std::string& name) {
  if (found_.contains(name)) return found_.at(name);
  if (options_.use_cache) {
    if (std::optional<Finding> kept = cache_->find(kept_as(name))) {
      kept->name = name;
      return found_[name] = *kept;
    }
  }
  const auto probe = std::ranges::find(table(), name, &Probe::name);
  REPRISE_CHECK(probe != table().end());
  Finding finding = run(*probe);
  finding.name = name;
  if (finding.bad()) {
    finding.grade = probe->on_failure;
    finding.remedy = probe->remedy;
  }
  // These say more of the moment than of the machine.
  const auto mentions = [&](const char* words) {
    return finding.bad() && finding.text.find(words) != std::string::npos;
  };
  const bool hurried = options_.limit < kUsualLimit && mentions(kLateWords);
  const bool crowded =
      mentions("OUT_OF_MEMORY") || mentions("No space left") || mentions("MiB free");
  if (hurried) finding.remedy = "try again with a longer --timeout";
  if (crowded) finding.remedy = "make room on the GPU and in /dev/shm, and try again";
  // A skip is quick to find again, and may rest on a finding that was not kept.
  if (finding.grade != Grade::kSkip && !children_->stop_asked() && !hurried && !crowded)
    cache_->keep(kept_as(name), finding);
  return found_[name] = std::move(finding);
}

Finding Prober::run(const Probe& probe) {
  if (probe.builds_on != nullptr && find(probe.builds_on).grade != Grade::kPass) {
    return {.grade = Grade::kSkip, .text = fmt::format("it builds on {}", probe.builds_on)};
  }
  return probe.run ? probe.run(*this) : experiment(probe.name);
}

std::optional<std::string> Prober::ceilings(bool anew) {
  std::optional<Finding> found = anew ? std::nullopt : cache_->find("ceilings");
  if (!found) {
    found = experiment("ceilings");
    if (!children_->stop_asked()) cache_->keep("ceilings", *found);
  }
  return found->bad() ? std::nullopt : std::optional(found->text);
}

Finding Prober::experiment(const std::string& name) {
  const Trial trial = attempt(
      *children_, {.argv = {program_, name}, .environment = device_.environment}, options_.limit);
  if (trial.status != 0) return {.grade = Grade::kFail, .text = trial.complaint()};
  return {.text = trial.out};
}

std::optional<Finding> Prober::obstacle_to(SaveMode save, uint32_t ranks) {
  const bool by_agent = save == SaveMode::kAgent;
  // Modules, and so their variables, are the driver's to save either way.
  std::vector<std::string> needed = {"driver_memory", "pinned_memory"};
  if (by_agent)
    needed.insert(needed.end(), {"second_context", "agent_memory", "memory_after_fault"});
  needed.emplace_back(by_agent ? "restore_agent" : "restore_driver");
  for (const std::string& name : needed) {
    if (find(name).grade != Grade::kPass) return find(name);
  }
  if (ranks == 1) return std::nullopt;
  // A skip is no obstacle: the job may use no NCCL, or bring its own.
  const Finding& nccl = find(by_agent ? "nccl_agent" : "nccl_driver");
  return nccl.bad() ? std::optional(nccl) : std::nullopt;
}

std::optional<SaveMode> Prober::working_save(uint32_t ranks) {
  for (const SaveMode save : {SaveMode::kAgent, SaveMode::kDriver}) {
    if (!obstacle_to(save, ranks)) return save;
  }
  return std::nullopt;
}

}  // namespace reprise
