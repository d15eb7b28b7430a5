// The job directory and the job's own files, as coordinator/service/job_disk.h keeps them. This is
// all that outlives a launch.
#pragma once

#include "common/protocol/machines/coordinator_machine.h"
#include "tests/simulation/application.h"

namespace reprise::simulation {

// What one rank has saved.
struct Snapshot {
  uint32_t rank;
  uint64_t epoch;
  uint64_t cut;
  Memory memory;
  std::vector<Letter> letters;
  std::vector<uint64_t> chunks;  // Their hashes.
  bool attached;
};

struct Manifest {
  std::vector<msg::RankImage> images;
  msg::Tier tier;
  bool is_lost = false;     // With a node's local tier.
  bool is_damaged = false;  // Which only a restore finds.
};

class Disk {
 public:
  explicit Disk(uint32_t ranks) : files(ranks) {}

  msg::RankImage store(Snapshot snapshot, const msg::Save& save);
  // Null if the image names none.
  [[nodiscard]] const Snapshot* find(const msg::RankImage& image) const;
  [[nodiscard]] bool holds(const msg::ChunkRef& chunk) const;

  // Whether the newest checkpoint is of an application that is on its way to fail.
  [[nodiscard]] bool holds_failure() const;

  Result<coordinator::StartPoint> prepare(const coordinator::effect::Prepare& request);
  void reserve(uint64_t cut) { history.cut = std::max(history.cut, cut); }
  void begin_journal(uint64_t cut);
  void append(const JobEvent& event);

  void lose_local_tier();
  // Only if an older checkpoint can take its place.
  void damage_newest();

  std::vector<std::vector<uint64_t>> files;  // One for each rank.
  std::map<uint64_t, Manifest> manifests;
  std::map<uint64_t, std::vector<size_t>> journal;  // The files' lengths at each cut.
  coordinator::Inheritance history;
  bool has_completed = false;

 private:
  [[nodiscard]] Result<coordinator::StartPoint> choose(uint64_t below) const;

  std::vector<Snapshot> snapshots_;
  std::set<std::pair<uint64_t, uint64_t>> packed_;  // A pack, and a hash in it.
};

}  // namespace reprise::simulation
