// Chooses the rung for each fault, and guarantees that no job recovers for ever without getting on.
#pragma once

#include <map>
#include <vector>

#include "common/protocol/job.h"

namespace reprise::coordinator {

struct Failure {
  uint32_t rank = 0;
  msg::Fault fault;
  uint64_t calls = 0;  // The rank's counted calls when it failed.
};

enum class Judgement {
  kReexecute,
  kRollback,
  kRollbackFurther,   // The cause may be older than the checkpoint.
  kHandOverRepeated,  // It has failed here before.
  kHandOverErratic,   // It keeps failing, at varying points.
  kGiveUp,
};

class RecoveryJudge {
 public:
  static constexpr int kMostCrashes = 3;
  static constexpr int kMostRecoveries = 10;

  Judgement judge(const Failure& failure);
  // A checkpoint has been committed.
  void note_progress();

 private:
  [[nodiscard]] bool seen_before(const Failure& failure) const;

  std::vector<Failure> crashes_;           // Those that may have been the application's own.
  std::map<uint32_t, uint64_t> furthest_;  // For each rank, the latest point at which it failed.
  int crashes_in_a_row_ = 0;
  int recoveries_in_a_row_ = 0;
  bool handing_over_ = false;
  std::map<uint64_t, int> bad_results_;  // How often one has come, by its point.
};

}  // namespace reprise::coordinator
