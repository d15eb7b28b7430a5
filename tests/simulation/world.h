// One schedule: a job with all its processes, and the supervisor that takes over and relaunches as
// in coordinator/supervisor/. A user runs the command again until the job has completed.
#pragma once

#include "tests/simulation/agent.h"
#include "tests/simulation/coordinator.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/planted_bugs.h"
#include "tests/simulation/referee.h"

namespace reprise::simulation {

constexpr Duration kNodeTimeout = 60s;

// The job's options, and how long things usually take. Each schedule has its own proportions.
struct Setup {
  Duration step_time;
  Duration thread_time;
  Duration network_time;
  Duration disk_time;
  Duration snapshot_time;
  Duration checkpoint_period;
  uint64_t every_launches;
  Duration hang_timeout;
};

struct Tally {
  uint64_t events = 0;
  uint64_t faults = 0;
  uint64_t commits = 0;
  uint64_t abandoned = 0;
  uint64_t replays = 0;
  uint64_t rollbacks = 0;
  uint64_t relaunches = 0;
  uint64_t takeovers = 0;
};

class World : public Scheduler {
 public:
  World(uint64_t seed, Bug bug, bool traces, Tally& totals);

  // Throws a Violation.
  void run();

  // Null between a death and a takeover.
  Coordinator* coordinator() { return coordinator_.get(); }
  // How many have been started.
  [[nodiscard]] uint64_t coordinators() const { return coordinators_; }
  void feed(coordinator::Input input);
  Agent& agent(uint32_t rank) { return *agents_[rank]; }
  Fabric& fabric() { return *fabric_; }
  void post(uint32_t to, Letter letter);
  void wake(uint32_t rank);

  void note_reset();
  void note_agent_end();
  void end_launch();
  void kill_coordinator();
  void preempt();

  const Program program;
  const Setup setup;
  Tally& tally;
  Disk disk;
  Faults faults{*this};
  Referee referee{*this};
  Tamperer tamperer;

 private:
  void launch();
  void start_coordinator();
  void renew_fabric();

  std::unique_ptr<Coordinator> coordinator_;
  uint64_t coordinators_ = 0;
  std::vector<std::unique_ptr<Agent>> agents_;
  std::shared_ptr<Fabric> fabric_;
  Timer takeover_{*this};
  Timer launcher_end_{*this};
  Timer reset_limit_{*this};
  Timer next_launch_{*this};
  bool has_launcher_ = false;
  bool is_preempted_ = false;
  bool is_over_ = false;
};

}  // namespace reprise::simulation
