#include "common/protocol/recovery_judge.h"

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
  if (fault.replayable && fault.kind != msg::FaultKind::kSticky) return Judgement::kReexecute;

  // Getting further than before is progress too, or a job between checkpoints would get no credit.
  const uint64_t point = fault.last_suspect + failure.calls;
  if (uint64_t& furthest = furthest_[failure.rank]; point > furthest) {
    furthest = point;
    crashes_in_a_row_ = recoveries_in_a_row_ = 0;
  }
  if (fault.kind == msg::FaultKind::kBadResult && !handing_over_) {
    // Ranks see one bad loss together, and any of them may be the first to say so.
    const int times = ++bad_results_[point];
    handing_over_ = times > 2 || ++recoveries_in_a_row_ > kMostRecoveries;
    if (!handing_over_) return times == 1 ? Judgement::kRollback : Judgement::kRollbackFurther;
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

void RecoveryJudge::note_progress() {
  crashes_in_a_row_ = recoveries_in_a_row_ = 0;
  handing_over_ = false;
}

bool RecoveryJudge::seen_before(const Failure& failure) const {
  const msg::Fault& now = failure.fault;
  return std::any_of(crashes_.begin(), crashes_.end(), [&](const Failure& earlier) {
    const msg::Fault& then = earlier.fault;
    return earlier.rank == failure.rank && then.kind == now.kind && then.code == now.code &&
           then.first_suspect <= now.last_suspect && now.first_suspect <= then.last_suspect &&
           (now.kind != msg::FaultKind::kSignal || earlier.calls == failure.calls);
  });
}

}  // namespace reprise::coordinator
