// Checks the invariants that span ranks, from the program and the disk. It takes no machine's word.
#pragma once

#include "tests/simulation/disk.h"

namespace reprise::simulation {

class Referee {
 public:
  explicit Referee(World& world) : world_(world) {}

  void note_new_coordinator() { epoch_ = 0; }
  // Whether the coordinator must ignore it.
  [[nodiscard]] bool is_stale(const coordinator::Input& input) const;
  void check(const coordinator::Effect& effect);
  void check_prepare(const coordinator::effect::Prepare& prepare) const;
  void check_commit(const coordinator::effect::Commit& commit) const;
  void check_start(uint32_t rank, uint64_t epoch, const msg::Start& start);
  void check_results() const;

 private:
  void check_event(const JobEvent& event);
  [[nodiscard]] bool has_a_process_left() const;
  void check_end(const JobEvent& event);
  void check_snapshot(const Snapshot& snapshot, const msg::RankImage& image) const;
  void check_consistency(const std::vector<const Snapshot*>& cut) const;

  World& world_;
  uint64_t epoch_ = 0;  // Of the present coordinator's commands.
  int recoveries_ = 0;
  std::map<uint64_t, uint64_t> checkpoint_of_epoch_;
  std::map<uint32_t, uint64_t> epoch_of_rank_;
};

}  // namespace reprise::simulation
