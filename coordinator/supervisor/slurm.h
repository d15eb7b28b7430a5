// The Slurm job that `run` finds itself in: its nodes, its times, and putting it back in the queue.
// All is learned from the environment and from Slurm's own commands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/supervisor/children.h"
#include "coordinator/supervisor/host_pool.h"

namespace reprise {

class SlurmJob {
 public:
  // Nothing outside a job, or where its commands are missing, as in a container.
  static std::optional<SlurmJob> find(Children& children);

  // Whether we are a batch script or the like, and so may start steps.
  [[nodiscard]] static bool can_start_steps();
  [[nodiscard]] static bool was_requeued();
  [[nodiscard]] const std::string& id() const { return id_; }
  // The program, if it can start MPI ranks.
  [[nodiscard]] std::optional<std::string> srun() const;
  [[nodiscard]] std::vector<HostOffer> nodes() const;
  [[nodiscard]] std::optional<Clock::duration> time_left() const;
  // From a preemption's first SIGTERM to its SIGKILL.
  [[nodiscard]] std::optional<std::chrono::seconds> grace() const;

  // Whether it still runs, in the grace time of a preemption.
  [[nodiscard]] bool is_being_preempted() const;
  // Does nothing to a job that Slurm is ending already, since that would revive a cancelled one.
  // SIGTERM follows at once.
  void requeue(std::string_view why) const;

 private:
  SlurmJob(Children& children, std::string id, std::string scontrol)
      : children_(&children), id_(std::move(id)), scontrol_(std::move(scontrol)) {}

  // Empty if it fails.
  [[nodiscard]] std::string show(const std::vector<std::string>& what) const;

  Children* children_;
  std::string id_;
  std::string scontrol_;
};

}  // namespace reprise
