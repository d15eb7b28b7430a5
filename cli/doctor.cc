#include "cli/doctor.h"

#include <cuda.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/host_checks.h"
#include "common/base/install_prefix.h"
#include "common/base/scratch.h"
#include "coordinator/probes/prober.h"
#include "coordinator/supervisor/installation.h"
#include "coordinator/supervisor/protection.h"
#include "coordinator/supervisor/run_options.h"

namespace reprise::cli {
namespace {

constexpr uint32_t kRanks = 2;

// Prints each finding as it comes, since probes take their time.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  // A job cannot run at all if one of these fails.
  void add_essential(const Finding& finding) {
    can_run_ = can_run_ && finding.grade != Grade::kFail;
    add(finding);
  }
  void add(const Finding& finding) {
    checks_.push_back({{"name", finding.name},
                       {"result", name_of(finding.grade)},
                       {"text", finding.text},
                       {"remedy", finding.remedy}});
    fmt::print(json_ ? stderr : stdout, "{}  {:<18}  {}\n", name_of(finding.grade), finding.name,
               Error{finding.text, finding.remedy}.text());
    std::fflush(stdout);
  }

  int conclude(const std::string& device, std::optional<msg::SaveMode> save) const {
    const std::string path = !can_run_                       ? "none"
                             : !save                         ? "reexecute"
                             : save == msg::SaveMode::kAgent ? "agent"
                                                             : "driver";
    const std::map<std::string, const char*> words = {
        {"agent", "Jobs are protected, and device memory is saved while they run."},
        {"driver", "Jobs are protected, with --save driver."},
        {"reexecute", "Jobs are NOT protected by checkpoints: only re-execution works."},
        {"none", "Jobs cannot run under Reprise here."}};
    const bool is_protected = can_run_ && save;
    if (json_) {
      const nlohmann::ordered_json json{
          {"protected", is_protected}, {"path", path}, {"device", device}, {"checks", checks_}};
      fmt::print("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    } else {
      fmt::print("\n{}{}\n", words.at(path),
                 device == "cpu" ? " This is the CPU device, and no GPU." : "");
    }
    return is_protected ? 0 : 1;
  }

 private:
  bool json_;
  bool can_run_ = true;
  nlohmann::ordered_json checks_ = nlohmann::ordered_json::array();
};

Finding describe_driver(const DeviceFacts& facts) {
  return {"driver", Grade::kPass,
          fmt::format("CUDA {}.{}, in {}", facts.cuda_version / 1000,
                      facts.cuda_version % 1000 / 10, facts.driver_library)};
}

Finding describe_devices(const DeviceFacts& facts) {
  std::map<std::string, int> counts;
  for (const DeviceFacts::Device& device : facts.devices) ++counts[device.name];
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [name, count] : counts) kinds.push_back(fmt::format("{} x {}", count, name));
  return {"gpus", Grade::kPass, fmt::format("{}", fmt::join(kinds, ", "))};
}

Finding check_compute_mode(const DeviceFacts& facts) {
  for (size_t ordinal = 0; ordinal < facts.devices.size(); ++ordinal) {
    const int mode = facts.devices[ordinal].compute_mode;
    if (mode == CU_COMPUTEMODE_DEFAULT) continue;
    const bool prohibited = mode == CU_COMPUTEMODE_PROHIBITED;
    return {
        "compute_mode", prohibited ? Grade::kFail : Grade::kWarn,
        fmt::format("device {} admits {}", ordinal, prohibited ? "no process" : "only one process"),
        "an administrator can run `nvidia-smi -c DEFAULT`"};
  }
  return {"compute_mode", Grade::kPass, "several processes may use a device"};
}

Finding describe_nccl(const DeviceFacts& facts) {
  if (facts.nccl_library.empty()) {
    return {
        "nccl", Grade::kWarn, "the loader finds no libnccl.so.2, so NCCL is not probed",
        "run `apt-get install libnccl2`, or put the folder of the job's own in LD_LIBRARY_PATH"};
  }
  const int version = facts.nccl_version;
  return {"nccl", Grade::kPass,
          fmt::format("{}.{}.{}, in {}", version / 10000, version / 100 % 100, version % 100,
                      facts.nccl_library)};
}

Finding check_mpi(Children& children, const std::string& program, const DeviceChoice& device,
                  std::chrono::seconds limit) {
  constexpr const char* kRemedy =
      "run `apt-get install openmpi-bin`, or put the mpirun that Reprise was built with first in "
      "PATH";
  const Result<std::string> mpirun = find_mpirun();
  if (!mpirun) return {"mpi", Grade::kFail, mpirun.error().cause, kRemedy};
  const Result<Scratch> folder = Scratch::make(kRanks);
  if (!folder) return {"mpi", Grade::kFail, folder.error().cause, folder.error().remedy};
  const Trial trial = attempt(children,
                              {.argv = {program, "run", "--no-probes", "--device", device.name,
                                        "-n", std::to_string(kRanks), "--", "/bin/true"},
                               .environment = kApartFromTheUsersJob,
                               .directory = folder->path()},
                              limit);
  if (trial.status != 0) return {"mpi", Grade::kFail, trial.complaint(), kRemedy};
  const std::string version = attempt(children, {.argv = {*mpirun, "--version"}}, limit).out;
  return {"mpi", Grade::kPass,
          fmt::format("{} starts two agents: {}", *mpirun, version.substr(0, version.find('\n')))};
}

Result<std::optional<msg::SaveMode>> probe(Prober& prober, Children& children, Report& report) {
  const DeviceFacts& facts = prober.facts();
  report.add(describe_driver(facts));
  report.add(describe_devices(facts));
  report.add_essential(check_compute_mode(facts));
  report.add(describe_nccl(facts));
  for (const std::string& name : Prober::names()) {
    const Finding& finding = prober.find(name);
    if (children.stop_asked()) return Error{"interrupted"};
    report.add(finding);
  }
  return prober.working_save(kRanks);
}

}  // namespace

Result<int> doctor(const VerbFlags& verb, const DoctorFlags& flags) {
  REPRISE_TRY(check_device_flag(flags.device));
  const Result<std::chrono::nanoseconds> timeout = parse_duration(flags.timeout);
  if (!timeout) return timeout.error().within("--timeout");
  if (timeout->count() == 0)
    return Error{"--timeout is zero", "give each probe some time, such as 90s"};
  const auto limit = std::chrono::ceil<std::chrono::seconds>(*timeout);
  Children children = REPRISE_TRY(Children::watch());
  const std::string program = REPRISE_TRY(installed_part(kMainProgram));

  Report report(verb.json);
  const Result<std::string> criu = working_criu();
  report.add(check_namespaces());
  report.add(check_ptrace(criu.ok()));
  report.add(criu ? Finding{"criu", Grade::kPass, *criu + " dumps and restores a process"}
                  : Finding{"criu", Grade::kFail, criu.error().cause, criu.error().remedy});
  report.add_essential(check_shared_memory());
  report.add(check_locked_memory());
  report.add(check_descriptors());
  report.add(check_disassembler());
  for (const Finding& finding : check_directory(verb.directory)) report.add_essential(finding);

  const Result<DeviceChoice> device = choose_device(flags.device, {}, kRanks);
  Result<Prober> prober =
      !device ? device.error() : Prober::open(children, *device, {criu ? *criu : "", false, limit});
  if (!prober) {
    report.add_essential({"driver", Grade::kFail, prober.error().cause, prober.error().remedy});
    return report.conclude("none", std::nullopt);
  }
  report.add_essential(check_mpi(children, program, *device, limit));
  return report.conclude(device->name, REPRISE_TRY(probe(*prober, children, report)));
}

}  // namespace reprise::cli
