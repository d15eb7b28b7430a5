#include "common/protocol/machines/recovery_judge.h"

#include <algorithm>
#include <csignal>

namespace reprise::coordinator {
namespace {

bool may_be_own_bug(const msg::Fault& fault) {
  if (fault.hardware || fault.kind == msg::FaultKind::kResume) return false;
  if (fault.kind == msg::FaultKind::kHang) return false;  // There is nothing to hand over.
  if (fault.kind != msg::FaultKind::kSignal) return true;
  return fault.code != SIGKILL && fault.code != SIGTERM && fault.code != SIGHUP &&
         fault.code != SIGINT;
}

}  // namespace

Judgement RecoveryJudge::judge(const Failure& failure) {
  const msg::Fault& fault = failure.fault;
  if (fault.kind == msg::FaultKind::kBadResult) return judge_bad_result(failure);
  if (fault.replayable && fault.kind != msg::FaultKind::kSticky) return Judgement::kReexecute;

  // Getting further than before is progress too, or a job between checkpoints would get no credit.
  const uint64_t point = fault.last_suspect + failure.calls;
  if (uint64_t& furthest = furthest_[failure.rank]; point > furthest) {
    furthest = point;
    crashes_in_a_row_ = recoveries_in_a_row_ = 0;
  }
  if (may_be_own_bug(fault)) {
    // Ranks tend to meet one bug together, and a rollback for the second would undo the hand-over.
    if (handing_over_ || seen_before(failure)) {
      handing_over_ = true;
      return Judgement::kHandOverRepeated;
    }
    crashes_.push_back(failure);
    if (++crashes_in_a_row_ >= kMostCrashes) {
      handing_over_ = true;
      return Judgement::kHandOverErratic;
    }
  }
  if (++recoveries_in_a_row_ > kMostRecoveries) return Judgement::kGiveUp;
  handing_over_ = false;
  return Judgement::kRollback;
}

// A program goes on after one that is handed over, so none of this bears on other failures.
Judgement RecoveryJudge::judge_bad_result(const Failure& failure) {
  // Reading a result again may take launches, so a row of reports is at the point of its first.
  Row& row = rows_[failure.rank];
  if (row.replays == 0 || row.calls != failure.calls)
    row = {failure.calls, failure.fault.last_suspect};
  if (failure.fault.replayable && row.replays++ < kMostReplays) return Judgement::kReexecute;
  const uint64_t launches = row.launches;
  rows_.erase(failure.rank);

  // Ranks see one bad loss together, and any of them may be the first to say so.
  BadResult& bad = bad_results_[failure.calls];
  if (bad.launches.try_emplace(failure.rank, launches).first->second != launches)
    bad = {{{failure.rank, launches}}};
  if (failure.calls + launches > furthest_bad_result_) {
    furthest_bad_result_ = failure.calls + launches;
    bad_results_in_a_row_ = 0;
  }
  if (bad.rollbacks == 2 || bad_results_in_a_row_ == kMostRecoveries)
    return Judgement::kHandOverBadResult;
  rows_.clear();
  ++bad_results_in_a_row_;
  return ++bad.rollbacks == 1 ? Judgement::kRollback : Judgement::kRollbackFurther;
}

void RecoveryJudge::note_progress() {
  // Only checkpoints tell apart the points of a job that makes no launches or collectives.
  std::erase_if(crashes_,
                [](const Failure& crash) { return crash.fault.last_suspect + crash.calls == 0; });
  rows_.clear();
  crashes_in_a_row_ = recoveries_in_a_row_ = 0;
  handing_over_ = false;
}

// An error of the device may show at any call after its cause, so one bug can show at two launches.
// So can two faults whose suspects overlap, and it takes a third failure to tell.
bool RecoveryJudge::seen_before(const Failure& failure) const {
  const msg::Fault& now = failure.fault;
  int overlapping = 0;
  for (const Failure& earlier : crashes_) {
    const msg::Fault& then = earlier.fault;
    if (earlier.rank != failure.rank || then.kind != now.kind || then.code != now.code) continue;
    if (then.first_suspect > now.last_suspect || now.first_suspect > then.last_suspect) continue;
    if (now.kind == msg::FaultKind::kSignal && earlier.calls != failure.calls) continue;
    if (then.last_suspect == now.last_suspect || ++overlapping == 2) return true;
  }
  return false;
}

}  // namespace reprise::coordinator
