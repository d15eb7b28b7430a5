// Finds out what a machine's driver, CRIU and NCCL can do together, by trying it.
//
// Each probe runs in child processes with a deadline, so a hang or a crash is a finding. Those that
// need CRIU are small jobs under `reprise run`, and so take the very path that a user's job will.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/protocol/job.h"
#include "coordinator/probes/finding.h"
#include "coordinator/probes/probe_cache.h"
#include "coordinator/probes/trial.h"
#include "coordinator/supervisor/children.h"
#include "coordinator/supervisor/device_choice.h"

namespace reprise {

struct DeviceFacts {
  struct Device {
    std::string name;
    std::string uuid;
    int compute_mode = 0;  // A CUcomputemode.
  };
  std::string driver_library;  // Without links, so its name has the driver's own version.
  int cuda_version = 0;
  std::vector<Device> devices;
  std::string nccl_library;  // Empty if the loader finds none.
  int nccl_version = 0;
};

class Prober {
 public:
  static constexpr std::chrono::seconds kUsualLimit{90};
  struct Options {
    std::string criu;  // Empty if none works here.
    bool use_cache = true;
    std::chrono::seconds limit = kUsualLimit;
  };

  // Fails if the driver does not start.
  static Result<Prober> open(Children& children, const DeviceChoice& device,
                             const Options& options);

  [[nodiscard]] const DeviceFacts& facts() const { return facts_; }
  // In an order in which each comes after those that it builds on.
  static std::vector<std::string> names();
  [[nodiscard]] bool knows(const std::string& name) const;
  // Probes at most once. A finding that a signal cut short is a failure, and is not kept.
  const Finding& find(const std::string& name);
  // The first failure among all that a job needs in order to save this way, if there is one.
  std::optional<Finding> obstacle_to(msg::SaveMode save, uint32_t ranks);
  // The fastest way of saving that has none.
  std::optional<msg::SaveMode> working_save(uint32_t ranks = 1);
  // For the roofline, as JSON. They are remembered, unless they are wanted `anew`.
  std::optional<std::string> ceilings(bool anew);

 private:
  struct Job;
  struct Probe;

  Prober(Children& children, DeviceChoice device, Options options)
      : children_(&children), device_(std::move(device)), options_(std::move(options)) {}

  static const std::vector<Probe>& table();
  [[nodiscard]] std::string cache_key() const;
  [[nodiscard]] std::string kept_as(const std::string& name) const;
  Finding run(const Probe& probe);
  Finding experiment(const std::string& name);
  Finding survive(const Job& job);
  Finding restore_with_nccl(msg::SaveMode save);
  Finding restore_with_forked_child();
  Finding restore_without_root();
  Finding restore_with_other_devices();
  Finding count_pytorch_launches();
  Trial run_job(const Job& job, const std::string& folder, const std::vector<std::string>& options);

  Children* children_;
  DeviceChoice device_;
  Options options_;
  std::string reprise_;
  std::string program_;
  DeviceFacts facts_;
  std::optional<ProbeCache> cache_;
  std::map<std::string, Finding> found_;
};

// A job that is checkpointed, disturbed, and has to finish from that checkpoint.
struct Prober::Job {
  msg::SaveMode save = msg::SaveMode::kAgent;
  std::vector<std::string> command;
  uint32_t ranks = 1;
  std::optional<uid_t> user;
  // If not empty, the job is preempted and resumed, each run with one of these as NAME=value.
  std::vector<std::string> settings_by_run;
  std::string on_success;
};

}  // namespace reprise
