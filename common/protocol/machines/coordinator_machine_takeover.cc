// The steps by which a coordinator takes over agents whose own has died.
#include <algorithm>

#include "common/protocol/machines/coordinator_machine.h"

namespace reprise::coordinator {

void Machine::handle(input::Joined joined) {
  if (phase_ != Phase::kJoining) return;
  joined_epochs_.insert(joined.epoch);
  if (!answered(joined.rank)) return;
  stop_deadline_ = Deadline::max();
  // A Halt that reached only some cannot be made up for: they wait for the others inside MPI.
  if (joined_epochs_.size() > 1)
    return handle(input::Lost{"the last coordinator died as it began an epoch"});
  if (joined.epoch == 0) return prepare();
  epoch_ = std::max(epoch_, joined.epoch + 1);
  next_prepare_ = {};
  recovery_.reset();
  safe_since_ = now_;
  enter(Phase::kSurveying);
  send_all(msg::Survey{});
}

void Machine::on(uint32_t rank, msg::Standing standing) {
  if (phase_ != Phase::kSurveying) return;
  last_cut_ = std::max(last_cut_, standing.cut);
  // Ranks that a Snapshot has missed still have the communicators that the others gave up.
  if (!standing.runs || generation_.value_or(standing.generation) != standing.generation) {
    recovery_ = {RecoveryRung::kRollback, rank, "the coordinator died when it could not be spared"};
  }
  generation_ = standing.generation;
  if (!answered(rank)) return;
  ledger_.take_effort();  // The log has it, up to its last event.
  halt_wanted_ = recovery_.has_value();
  if (halt_wanted_) return;
  adopting_ = next_prepare_.only_looks = true;
  prepare();
}

void Machine::adopt() {
  adopting_ = false;
  send_all(msg::Adopt{});
  // No hang is seen in a rank that is coming back from a snapshot, so that takes a deadline.
  enter(Phase::kResuming);
  resuming_ = awaited_;
  tell("a new coordinator has taken over, and no work is lost");
  record({.kind = EventKind::kTakeover, .checkpoint = safe_->checkpoint});
}

}  // namespace reprise::coordinator
