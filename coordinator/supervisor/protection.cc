#include "coordinator/supervisor/protection.h"

#include <algorithm>

#include "checkpoint/process/criu.h"
#include "common/base/log.h"
#include "common/base/scratch.h"

namespace reprise {
namespace {

using msg::SaveMode;

Error as_error(const Finding& finding) {
  return {fmt::format("the probe {} does not pass: {}", finding.name, finding.text),
          finding.remedy};
}

Protection reexecution_only(const Error& why) {
  say("no checkpoints on this machine: {}", why.text());
  say("re-execution still works; any other fault takes the job back to its beginning");
  return {};
}

Error cannot_resume(const Error& why, const std::string& remedy) {
  return {"the job has checkpoints, and this machine cannot restore them: " + why.cause,
          remedy + ", or add --fresh to start from the beginning"};
}

Protection with_checkpoints(const std::string& criu, SaveMode save, const DeviceFacts& facts) {
  Origin origin{save == SaveMode::kAgent ? "agent" : "driver", visible_devices(),
                facts.driver_library.substr(facts.driver_library.rfind('/') + 1)};
  for (const DeviceFacts::Device& device : facts.devices) {
    origin.device_uuids.push_back(device.uuid);
    origin.device_names.push_back(device.name);
  }
  return {criu, save, std::move(origin)};
}

// Before anything is tried, since a restore that fails costs its checkpoint.
Status check_resume(Prober& prober, const JobIdentity& job, const Protection& now) {
  const Origin& then = job.origin;
  if (!then.driver.empty() && then.driver != now.origin.driver) {
    return cannot_resume(
        {fmt::format("they were made with {}, and this is {}", then.driver, now.origin.driver)},
        "resume where that driver is installed");
  }
  if (now.origin.device_uuids.size() < then.device_uuids.size()) {
    return cannot_resume({fmt::format("the job saw {} devices, and {} are visible",
                                      then.device_uuids.size(), now.origin.device_uuids.size())},
                         "resume on as many GPUs");
  }
  if (const auto obstacle = prober.obstacle_to(now.save, job.ranks)) {
    return cannot_resume(as_error(*obstacle), "see `reprise doctor`");
  }
  if (then.visible_devices != now.origin.visible_devices && prober.find("visible_devices").bad()) {
    return cannot_resume(as_error(prober.find("visible_devices")),
                         then.visible_devices.empty()
                             ? fmt::format("unset {}", kVisibleDevices)
                             : fmt::format("set {}={}", kVisibleDevices, then.visible_devices));
  }
  if (const auto [was, is] = std::ranges::mismatch(then.device_names, now.origin.device_names);
      was != then.device_names.end() && is != now.origin.device_names.end()) {
    return cannot_resume({fmt::format("they were made on {}, and this is {}", *was, *is)},
                         "resume on that type of GPU");
  }
  return {};
}

}  // namespace

Result<std::string> working_criu() {
  const Criu criu = REPRISE_TRY(Criu::locate());
  const Scratch scratch = REPRISE_TRY(Scratch::make(1));
  REPRISE_TRY(probe_snapshots(criu, scratch.path()));
  return criu.path();
}

Result<Protection> choose_protection(Children& children, const ProtectionRequest& request,
                                     std::optional<Prober>& opened) {
  const JobIdentity& job = request.job;
  const Result<std::string> criu = working_criu();
  if (!criu && request.has_checkpoints) return cannot_resume(criu.error(), criu.error().remedy);
  if (!criu) return reexecution_only(criu.error());
  const std::string& wanted = request.has_checkpoints ? job.origin.memory : job.save;
  const SaveMode save = wanted == "driver" ? SaveMode::kDriver : SaveMode::kAgent;
  if (!request.probes) return with_checkpoints(*criu, save, {});

  opened = REPRISE_TRY(Prober::open(children, request.device, {*criu}));
  Prober& prober = *opened;
  if (!prober.knows("driver_memory"))
    say("testing this machine, once; `reprise doctor` shows more");
  Protection best = with_checkpoints(*criu, save, prober.facts());
  if (request.has_checkpoints) {
    REPRISE_TRY(check_resume(prober, job, best));
    return best;
  }
  const std::optional<Finding> obstacle = prober.obstacle_to(save, job.ranks);
  if (!obstacle) return best;
  const std::optional<Finding> last = prober.obstacle_to(SaveMode::kDriver, job.ranks);
  if (children.stop_asked()) return Protection{};
  if (last) return reexecution_only(as_error(*last));
  say("using --save driver, which stalls the job for longer: {}", as_error(*obstacle).cause);
  return with_checkpoints(*criu, SaveMode::kDriver, prober.facts());
}

}  // namespace reprise
