// The faults and requests of one schedule. There are only a few, so the job must end after them.
#pragma once

#include <optional>
#include <set>

#include "common/protocol/machines/coordinator_machine.h"
#include "tests/simulation/scheduler.h"

namespace reprise::simulation {

class World;

// Those that can be made to fail.
enum class Operation { kCapture, kDump, kJournal, kSave, kCommit, kRestore };

// What the faults so far entitle the protocol to do.
struct Excuses {
  int faults = 0;      // To recover once.
  int stalls = 0;      // To wait out a deadline, or to find a hang.
  int suspicions = 0;  // With two, to give a checkpoint up, or to blame the application.
  bool stuck_disk = false;
  bool damage = false;
};

class Faults {
 public:
  explicit Faults(World& world);

  // After each event.
  void consider();
  // Whether it fails this time.
  bool fails(Operation operation) { return doomed_.erase(operation) != 0; }
  [[nodiscard]] const Excuses& excuses() const { return excuses_; }

 private:
  void choose_moment();
  void inject();
  void hit_application(uint32_t rank);
  void hit_device(uint32_t rank);
  void hit_agent(uint32_t rank);
  void hit_disk();
  void request();
  void tell(const char* what, std::optional<uint32_t> rank = std::nullopt);

  World& world_;
  uint64_t left_;
  // The next comes so many events after that phase is seen, which makes short phases likely too.
  std::optional<coordinator::Phase> phase_;
  int64_t patience_ = 0;  // In events, with a phase that does not come.
  int64_t countdown_ = 0;
  std::set<Operation> doomed_;
  Excuses excuses_;
};

}  // namespace reprise::simulation
