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
  kRollbackFurther,    // The cause may be older than the checkpoint.
  kHandOverRepeated,   // It has failed here before.
  kHandOverErratic,    // It keeps failing, at varying points.
  kHandOverBadResult,  // No rung has undone it.
  kGiveUp,
};

class RecoveryJudge {
 public:
  static constexpr int kMostCrashes = 3;
  static constexpr int kMostRecoveries = 10;
  static constexpr int kMostReplays = 2;  // For one bad result.

  Judgement judge(const Failure& failure);
  // A checkpoint has been committed.
  void note_progress();

 private:
  struct Row {
    uint64_t calls = 0;
    uint64_t launches = 0;
    int replays = 0;
  };
  struct BadResult {
    std::map<uint32_t, uint64_t> launches;  // Of each rank that has reported it.
    int rollbacks = 0;
  };

  Judgement judge_bad_result(const Failure& failure);
  [[nodiscard]] bool seen_before(const Failure& failure) const;

  std::vector<Failure> crashes_;           // Those that may have been the application's own.
  std::map<uint32_t, uint64_t> furthest_;  // For each rank, the latest point at which it failed.
  int crashes_in_a_row_ = 0;
  int recoveries_in_a_row_ = 0;
  bool handing_over_ = false;
  std::map<uint32_t, Row> rows_;
  std::map<uint64_t, BadResult> bad_results_;  // By the counted calls before them.
  int bad_results_in_a_row_ = 0;  // Rolled back for, each no further on than one before.
  uint64_t furthest_bad_result_ = 0;
};

}  // namespace reprise::coordinator
