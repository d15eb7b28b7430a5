// The steps of starting a job, and of answering a fault.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/protocol/machines/coordinator_machine.h"

namespace reprise::coordinator {
namespace {

// A rank's death reaches its peers as a NCCL error, and may reach us that way first.
constexpr std::chrono::milliseconds kEchoWait{250};

std::string describe(const msg::Fault& fault) {
  const bool of_a_process =
      fault.kind == msg::FaultKind::kSignal || fault.kind == msg::FaultKind::kHang;
  if (fault.kind == msg::FaultKind::kResume || (of_a_process && fault.last_suspect == 0))
    return fault.text;
  return fmt::format("{} near launch {}", fault.text, fault.last_suspect);
}

bool may_follow_from_an_exit(const msg::Fault& fault) {
  return fault.kind == msg::FaultKind::kNccl || (fault.kind == msg::FaultKind::kSignal &&
                                                 (fault.code == SIGABRT || fault.code == SIGPIPE));
}

std::string count_launches(uint64_t count) { return fmt::format("{} launches", count); }

}  // namespace

void Machine::on(uint32_t rank, const msg::Fault& fault) {
  if (phase_ == Phase::kStarting && fault.kind == msg::FaultKind::kResume) {
    return on(rank, msg::Started{describe(fault)});
  }
  if (phase_ < Phase::kStarting) return;
  const Failure failure{rank, fault, ledger_.ranks()[rank].calls};
  if (fault.kind != msg::FaultKind::kNccl || plan_.ranks == 1) return decide(failure);
  echoes_.push_back(failure);
  echo_deadline_ = std::min(echo_deadline_, now_ + kEchoWait);
}

void Machine::decide(const Failure& failure) {
  if (halt_wanted_ || ending_) return;
  if (failed_exit_ && may_follow_from_an_exit(failure.fault)) return;
  const uint32_t rank = failure.rank;
  const std::string cause = describe(failure.fault);
  const auto hand_over = [&](const std::string& why) {
    tell(fmt::format("rank {}: {}: {}, so it is the application's own failure; handing it over",
                     rank, cause, why));
    send(rank, msg::Decision{msg::Rung::kHandOver});
    // Its image could lack the process that the cut was agreed with.
    if (phase_ == Phase::kParking || phase_ == Phase::kSnapshotting) fail_cut(rank, cause);
  };
  if (plan_.no_recovery) {
    if (failure.fault.kind == msg::FaultKind::kHang)
      return end(Outcome::kFailed, 128 + SIGKILL, fmt::format("rank {}: {}: killed", rank, cause));
    return send(rank, msg::Decision{msg::Rung::kHandOver});
  }
  const Judgement judgement = judge_.judge(failure);
  if (judgement == Judgement::kRollbackFurther) next_prepare_.shuns_from = restored_;
  switch (judgement) {
    case Judgement::kReexecute:
      send(rank, msg::Decision{msg::Rung::kReexecute});
      tell(fmt::format("rank {}: {}: re-execute; lost {}", rank, cause,
                       count_launches(failure.fault.region_launches)));
      return record({.kind = EventKind::kRecovery,
                     .checkpoint = safe_->checkpoint,
                     .rank = rank,
                     .text = cause,
                     .rung = RecoveryRung::kReexecute,
                     .corrupting_device = failure.fault.device,
                     .lost_launches = failure.fault.region_launches});
    case Judgement::kRollback:
    case Judgement::kRollbackFurther:
      if (!plan_.limits_restarts || rollbacks_++ < plan_.restarts_left)
        return roll_back(rank, cause, failure.fault.device);
      return end(Outcome::kRefused, kExitOurFailure,
                 fmt::format(
                     "rank {}: {}: --max-restarts allows no more; the same command resumes from {}",
                     rank, cause, start_point_name()));
    case Judgement::kHandOverRepeated:
      return hand_over("it came back at the same point");
    case Judgement::kHandOverErratic:
      return hand_over(fmt::format("it has failed {} times in a row", RecoveryJudge::kMostCrashes));
    case Judgement::kHandOverBadResult:
      tell(fmt::format(
          "rank {}: {}: it came back, so it is the application's own{}; handing it over", rank,
          cause,
          restored_ == 0 ? ""
                         : fmt::format(", or its cause is older than checkpoint {}", restored_)));
      return send(rank, msg::Decision{msg::Rung::kHandOver});
    case Judgement::kGiveUp:
      return end(Outcome::kRefused, kExitOurFailure,
                 fmt::format("rank {}: {}: giving up after {} recoveries without progress; remove "
                             "the cause and run the same command again",
                             rank, cause, RecoveryJudge::kMostRecoveries));
  }
}

bool Machine::watches_hangs() const {
  return plan_.watches_hangs && hangs_.is_quiet() && phase_ >= Phase::kRunning &&
         phase_ <= Phase::kParking && !halt_wanted_ && !ending_;
}

void Machine::look_for_hang() {
  // A longer gap is one in which we did not watch, or were suspended along with the job.
  const Clock::duration gap = now_ - std::exchange(looked_for_hang_, now_);
  if (!watches_hangs()) return;
  hangs_.pass(gap <= 4 * kHangLookPeriod ? gap : kHangLookPeriod);
  const std::optional<Hang> hang = hangs_.verdict(ledger_.ranks());
  if (!hang) return;
  const uint32_t rank = hang->rank;
  const uint64_t launches = ledger_.ranks()[rank].launches.total;
  const uint64_t calls = ledger_.ranks()[rank].calls;
  const bool may_be_own = hang->activity != msg::Activity::kStopped;
  if (may_be_own && !hung_at_.emplace(rank, launches, calls).second) {
    const std::string again =
        fmt::format("rank {}: {} came back near launch {}", rank, hang->text, launches);
    if (plan_.hang_timeout_nanoseconds != 0 || hang->activity <= msg::Activity::kGone) {
      return end(Outcome::kRefused, kExitOurFailure,
                 again + ", so it is the application's own; correct it, or raise --hang-timeout");
    }
    hangs_.tolerate();
    return tell(
        again +
        ", so the application may mean it; waiting on, as long as no --hang-timeout is given");
  }
  // A checkpoint from that very point may hold the hang.
  if (may_be_own && !safe_->images.empty() && safe_->images[rank].launches.total == launches &&
      safe_->images[rank].calls == calls) {
    next_prepare_.shuns_from = safe_->checkpoint;
  }
  decide({rank,
          {.kind = msg::FaultKind::kHang,
           .text = hang->text,
           .first_suspect = launches,
           .last_suspect = launches},
          calls});
}

void Machine::roll_back(std::optional<uint32_t> rank, std::string cause, std::string device) {
  report_recovery();  // One that the job had not yet come out of.
  recovery_ = {.rung = RecoveryRung::kRollback,
               .rank = rank,
               .cause = std::move(cause),
               .corrupting_device = std::move(device)};
  halt_wanted_ = true;
  // A rank cannot resume without its dead peer, and its save would wait for that.
  if (phase_ == Phase::kSaving && !resuming_.empty()) send_all(msg::Abandon{});
}

void Machine::halt() {
  if (cut_) {
    report_abandoned(fmt::format("rank {}: {}", *recovery_->rank, recovery_->cause));
    stop_wanted_ = false;
  }
  if (phase_ != Phase::kStarting) recovery_->lost_time = now_ - safe_since_;
  halt_wanted_ = false;
  ++epoch_;
  rendezvous_.clear();
  exited_.clear();
  resuming_.clear();
  echoes_.clear();
  failed_exit_.reset();
  echo_deadline_ = failed_exit_deadline_ = stop_deadline_ = Deadline::max();
  enter(Phase::kHalting);
  send_all(msg::Halt{});
}

void Machine::on(uint32_t rank, msg::Halted) {
  if (phase_ != Phase::kHalting || !answered(rank)) return;
  recovery_->reached_launches = std::max(recovery_->reached_launches, ledger_.launches().total);
  prepare();
}

void Machine::prepare() {
  enter(Phase::kPreparing);
  effects_.emplace_back(std::exchange(next_prepare_, {}));
}

void Machine::handle(input::Prepared& prepared) {
  if (phase_ != Phase::kPreparing) return;
  if (!prepared.point)
    return end(Outcome::kRefused, kExitOurFailure, prepared.point.error().text());
  safe_ = prepared.point.take();
  safe_since_ = now_;
  if (adopting_) return adopt();
  restored_ = safe_->checkpoint;
  hangs_.restart();
  std::replace(triggers_.begin(), triggers_.end(), Trigger::kArmed, Trigger::kPending);
  enter(Phase::kStarting);

  std::vector<msg::Start> starts(plan_.ranks, {.checkpoint = safe_->checkpoint});
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (!safe_->images.empty()) starts[rank].image = safe_->images[rank];
    ledger_.note_position(rank, {starts[rank].image.launches, starts[rank].image.calls});
  }
  for (uint32_t id = 0; id < triggers_.size(); ++id) {
    const msg::PlannedInjection& planned = plan_.injections[id];
    if (planned.timed || triggers_[id] == Trigger::kFired) continue;
    starts[planned.rank].injections.push_back(
        {id, planned.kind, planned.launch, planned.awaits_check});
  }
  record({.kind = EventKind::kStarted, .checkpoint = safe_->checkpoint});
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) send(rank, std::move(starts[rank]));
}

void Machine::on(uint32_t rank, const msg::Started& started) {
  if (phase_ != Phase::kStarting) return;
  if (started.error.empty()) {
    if (!answered(rank)) return;
    failed_once_ = 0;
    report_recovery();
    enter(Phase::kRunning);
  } else if (safe_->checkpoint == 0) {
    end(Outcome::kRefused, kExitOurFailure,
        fmt::format("rank {}: cannot start the application: {}", rank, started.error));
  } else {
    // Falling back gives this checkpoint up, and a restore can be killed like anything else.
    if (std::exchange(failed_once_, safe_->checkpoint) == safe_->checkpoint) {
      tell(fmt::format("rank {}: cannot restore {}: {}", rank, start_point_name(), started.error));
      next_prepare_.below = safe_->checkpoint;
      trusts_recipes_ &= safe_->images[rank].recipe_operations == 0;
      trusts_base_ = false;
    }
    halt_wanted_ = true;
  }
}

void Machine::report_recovery() {
  if (!recovery_) return;
  const Recovery recovery = *std::exchange(recovery_, std::nullopt);
  uint64_t kept = 0;
  for (const msg::RankImage& image : safe_->images) kept += image.launches.total;
  const uint64_t lost = std::max(recovery.reached_launches, kept) - kept;
  const bool has_launches = kept + lost != 0;
  if (recovery.rung == RecoveryRung::kRelaunch) {
    tell(fmt::format("relaunch from {}{}", start_point_name(),
                     has_launches ? "; lost " + count_launches(lost) : ""));
  } else {
    const std::string time =
        fmt::format("{:.1f} s", std::chrono::duration<double>(recovery.lost_time).count());
    tell(fmt::format("rank {}: {}: rollback to {}; lost {}", *recovery.rank, recovery.cause,
                     start_point_name(),
                     has_launches ? fmt::format("{} ({})", count_launches(lost), time) : time));
  }
  record({.kind = EventKind::kRecovery,
          .checkpoint = safe_->checkpoint,
          .rank = recovery.rank,
          .text = recovery.cause,
          .rung = recovery.rung,
          .corrupting_device = recovery.corrupting_device,
          .lost_launches = lost});
}

}  // namespace reprise::coordinator
