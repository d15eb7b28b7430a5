#include "common/protocol/machines/coordinator_machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

namespace reprise::coordinator {
namespace {

using std::chrono::seconds;

struct PhaseRule {
  const char* name;
  seconds limit;  // 0: it waits for nothing.
};

constexpr std::array<PhaseRule, static_cast<size_t>(Phase::kEnded) + 1> kPhaseRules{{
    {"joining", seconds(120)},
    {"surveying", seconds(1800)},
    {"halting", seconds(120)},
    {"putting files back", seconds(1800)},
    {"starting", seconds(1800)},
    {"running", seconds(0)},
    {"aiming", seconds(0)},
    {"converging", seconds(60)},
    {"parking", seconds(120)},
    {"snapshotting", seconds(900)},
    {"journalling files", seconds(900)},
    {"saving", seconds(3600)},
    {"committing", seconds(900)},
    {"resuming", seconds(900)},
    {"ended", seconds(0)},
}};

// How long a preempted job that can no longer be cut is given to finish.
constexpr seconds kFinishGrace{20};
// And how long its agents are given to join.
constexpr seconds kJoinGrace{10};
// A rank's death closes its sockets, and a peer may exit for that before we hear of the cause.
constexpr seconds kFailedExitWait{1};

const PhaseRule& rule_of(Phase phase) { return kPhaseRules.at(static_cast<size_t>(phase)); }

Deadline deadline_of(Phase phase, Deadline began) {
  return rule_of(phase).limit == seconds(0) ? Deadline::max() : began + rule_of(phase).limit;
}

std::optional<Clock::duration> hang_timeout_of(const msg::Plan& plan) {
  if (plan.hang_timeout_nanoseconds == 0) return std::nullopt;
  return std::chrono::nanoseconds(plan.hang_timeout_nanoseconds);
}

// These are carried out only once they are on record, or the next launch would repeat them.
bool takes_the_agent(msg::InjectionKind kind) {
  return kind == msg::InjectionKind::kGpuLost || kind == msg::InjectionKind::kNode;
}

bool counts_in_any_epoch(const msg::Report::Body& body) {
  return msg::is_one_of<msg::Fired, msg::Standing, msg::DeviceLost, msg::Signalled, msg::StepShape>(
      body);
}

}  // namespace

const char* name_of(Phase phase) { return rule_of(phase).name; }

Machine::Machine(msg::Plan plan, const Inheritance& inheritance, Deadline now, Adviser adviser)
    : plan_(std::move(plan)),
      inheritance_(inheritance),
      adviser_(std::move(adviser)),
      now_(now),
      epoch_(inheritance.epoch + 1),
      ledger_(plan_.ranks),
      triggers_(plan_.injections.size(), Trigger::kPending),
      last_cut_(inheritance.cut),
      next_prepare_{.first = inheritance.epoch == 0},
      hangs_(plan_.ranks, hang_timeout_of(plan_)) {
  for (size_t id = 0; id < triggers_.size(); ++id) {
    if (inheritance.injected.contains(plan_.injections[id].name)) triggers_[id] = Trigger::kFired;
  }
  if (inheritance.epoch != 0) {
    recovery_ = {.rung = RecoveryRung::kRelaunch, .reached_launches = inheritance.launches.total};
  }
  enter(Phase::kJoining);
}

std::vector<Effect> Machine::step(Input input, Deadline now) {
  if (phase_ == Phase::kEnded) return {};
  now_ = now;
  std::visit([this](auto& held) { handle(held); }, input);
  advance();
  if (!triggers_.empty()) {
    fire_timed_injections();  // Some are due as a phase begins, which may not last until a Tick.
    advance();
  }
  return std::exchange(effects_, {});
}

Deadline Machine::next_tick() const {
  if (phase_ == Phase::kEnded) return Deadline::max();
  Deadline next = std::min({deadline_of(phase_, phase_began_), echo_deadline_, stop_deadline_,
                            failed_exit_deadline_, held_off_until_, aim_deadline()});
  if (phase_ == Phase::kConverging) next = std::min(next, cut_->agreement.release_time());
  if (watches_hangs()) next = std::min(next, looked_for_hang_ + kHangLookPeriod);
  for (uint32_t id = 0; id < triggers_.size(); ++id) next = std::min(next, time_of(id));
  return next;
}

void Machine::handle(input::Tick) {
  if (now_ >= echo_deadline_) {
    echo_deadline_ = Deadline::max();
    for (const Failure& failure : std::exchange(echoes_, {})) decide(failure);
  }
  if (now_ >= failed_exit_deadline_) accept_failed_exit();
  if (now_ >= held_off_until_) held_off_until_ = Deadline::max();
  if (now_ >= stop_deadline_) {
    stop_deadline_ = Deadline::max();
    if (phase_ == Phase::kJoining) stop("the agents have not started");
    if (!exited_.empty())
      stop(fmt::format("rank {} has exited, and the others did not finish", *exited_.begin()));
    if (phase_ == Phase::kRunning) stop("the application holds checkpoints off");
  }
  if (now_ >= aim_deadline()) {
    next_aimed_cut_ = last_cut_ + (uint64_t{1} << 2 * std::min<uint64_t>(aims_missed_++, 5));
    stop_aiming();
  } else if (now_ >= deadline_of(phase_, phase_began_)) {
    expire();
  } else if (phase_ == Phase::kConverging) {
    if (auto round = cut_->agreement.tick(now_)) send_round(*round);
  }
  fire_timed_injections();
  look_for_hang();
}

void Machine::handle(const input::Reported& reported) {
  const uint32_t rank = reported.rank;
  const msg::Report& report = reported.report;
  ledger_.note_effort(rank, report.progress.effort);
  ledger_.note_transfer(rank, report.progress.transfer);
  const bool current = report.epoch == epoch_;
  // Between Halted and Started, an agent still shows the application that it has killed.
  const bool live =
      phase_ == Phase::kStarting
          ? !awaited_.contains(rank) || std::holds_alternative<msg::Fault>(report.body)
          : phase_ != Phase::kPreparing && phase_ != Phase::kJoining;
  if (rank == 0 && current && report.progress.steps > ledger_.ranks()[0].steps) {
    // A checkpoint or a recovery is no part of a step.
    if (last_step_ >= phase_began_ && last_step_ < now_) hangs_.note_step(now_ - last_step_);
    last_step_ = now_;
  }
  const bool stands = std::holds_alternative<msg::Standing>(report.body);
  if ((current && live) || stands) ledger_.note_position(rank, report.progress);
  if (current && phase_ >= Phase::kRunning) hangs_.note(rank, report.progress.activity);

  const bool refused_at_once =
      report.epoch == 0 && std::holds_alternative<msg::Refused>(report.body);
  if (current || refused_at_once || counts_in_any_epoch(report.body)) {
    std::visit([&](const auto& body) { on(rank, body); }, report.body);
  }
}

void Machine::handle(const input::Lost& lost) {
  failed_exit_.reset();
  if (preempted_) stop(lost.what);
  if (!ending_) ending_ = {Outcome::kLost, kExitOurFailure, lost.what, lost.rank};
  has_lost_a_rank_ = true;
  // The lost rank's part of a save will never come. A commit needs no rank.
  if (phase_ != Phase::kCommitting) conclude();
}

void Machine::on(uint32_t rank, const msg::DeviceLost& lost) {
  handle(input::Lost{fmt::format("rank {}: {}", rank, lost.text), rank});
}

void Machine::on(uint32_t /*rank*/, msg::Signalled) {
  if (plan_.heeds_agents_signals) handle(input::Preempted{});
}

void Machine::handle(const input::Preempted& preempted) {
  if (std::exchange(preempted_, true)) return;
  in_grace_ = !preempted.planned;
  if (plan_.agents.criu.empty()) {
    return end(Outcome::kStopped, 128 + SIGTERM,
               "preempted, and this machine takes no checkpoints: the same command will run the "
               "job from its beginning");
  }
  if (phase_ == Phase::kJoining) stop_deadline_ = now_ + kJoinGrace;
  tell(preempted.cause + ": taking a checkpoint, then stopping");
}

void Machine::on(uint32_t rank, msg::Exited exited) {
  exited_.insert(rank);
  resuming_.erase(rank);
  if (exited.status != 0 && !failed_exit_) {
    failed_exit_ = {Outcome::kFailed, exited.status,
                    fmt::format("rank {} ended with status {}", rank, exited.status)};
    failed_exit_deadline_ = now_ + kFailedExitWait;
  }
  if (exited_.size() == plan_.ranks || plan_.no_recovery) accept_failed_exit();
  if (exited_.size() == plan_.ranks) end(Outcome::kCompleted, 0);
  if (phase_ >= Phase::kAiming && phase_ <= Phase::kParking) {
    abandon_cut(fmt::format("rank {} has exited", rank));
  }
  // A rank with no process attached is held by nothing until it is frozen, and will not answer.
  if (phase_ == Phase::kSnapshotting) on(rank, msg::Snapshotted{cut_->id, "it has exited"});
}

void Machine::on(uint32_t rank, const msg::Refused& refused) {
  end(Outcome::kRefused, kExitOurFailure, fmt::format("rank {}: {}", rank, refused.text));
}

void Machine::on(uint32_t /*rank*/, msg::Fired fired) {
  if (fired.injection < triggers_.size()) fire(fired.injection);
}

void Machine::on(uint32_t rank, const msg::Share& share) {
  Rendezvous& rendezvous = rendezvous_[share.key];
  rendezvous.askers.push_back(rank);
  if (!share.value.empty()) rendezvous.value = share.value;
  if (rendezvous.value.empty()) return;
  for (const uint32_t asker : std::exchange(rendezvous.askers, {})) {
    send(asker, msg::Shared{share.key, rendezvous.value});
  }
}

void Machine::on(uint32_t rank, const msg::Post& post) { post_office_.accept(rank, post); }

void Machine::deliver_notes() {
  if (phase_ != Phase::kSnapshotting && phase_ != Phase::kStarting) return;
  for (auto& [rank, delivery] : post_office_.deliver(awaited_)) send(rank, std::move(delivery));
}

void Machine::advance() {
  // A checkpoint that every rank has snapshotted is worth more than the wait for it.
  if (phase_ == Phase::kEnded || (phase_ >= Phase::kJournalling && phase_ <= Phase::kCommitting)) {
    return;
  }
  // A job that is being restored has done nothing that its directory does not hold.
  if (preempted_ && phase_ == Phase::kStarting && !halt_wanted_ && safe_->checkpoint != 0 &&
      safe_->checkpoint == safe_->in_job)
    stop({});
  if (ending_) return conclude();
  if (halt_wanted_) return halt();
  deliver_notes();
  if (failed_exit_) return;
  if (phase_ == Phase::kAiming && preempted_ && !cut_->advice.aims_in_a_hurry) stop_aiming();
  if (phase_ == Phase::kResuming && resuming_.empty()) enter(Phase::kRunning);
  if (phase_ != Phase::kRunning || !(cut_wanted_ || stop_wanted_ || preempted_)) return;
  if (!job_tier_wanted_ && !stop_wanted_ && !preempted_ && hangs_.is_suspect()) return;
  if (held_off_until_ != Deadline::max()) {
    if (preempted_) stop_deadline_ = std::min(stop_deadline_, now_ + kFinishGrace);
    return;
  }
  if (can_cut()) return begin_cut();

  if (preempted_ && stop_deadline_ == Deadline::max()) {
    stop_deadline_ = now_ + kFinishGrace;
    cut_wanted_ = true;  // An injected preemption holds a launch.
  }
  if (!cut_wanted_ && !stop_wanted_) return;
  cut_wanted_ = stop_wanted_ = false;
  if (!exited_.empty() && !plan_.agents.criu.empty() && reasons_told_.insert("exited").second) {
    tell(fmt::format("rank {} has exited, so no more checkpoints are taken", *exited_.begin()));
  }
  send_all(msg::Abandon{});
  effects_.emplace_back(effect::CutEnded{
      serving_cut(), exited_.empty() ? "this machine takes no checkpoints" : "the job is ending"});
}

void Machine::expire() {
  std::vector<uint32_t> ranks(awaited_.begin(), awaited_.end());
  if (phase_ == Phase::kConverging) ranks = cut_->agreement.laggards();
  if (phase_ == Phase::kResuming) ranks.assign(resuming_.begin(), resuming_.end());
  const bool on_disk =
      phase_ == Phase::kPreparing || phase_ == Phase::kJournalling || phase_ == Phase::kCommitting;
  const std::string what = fmt::format(
      "{} took more than {} s, waiting for {}", name_of(phase_), rule_of(phase_).limit.count(),
      on_disk ? "the job directory's disk" : fmt::format("rank {}", fmt::join(ranks, ", ")));

  if (on_disk) {
    end(Outcome::kRefused, kExitOurFailure, what);
    conclude();
  } else if (phase_ < Phase::kRunning) {
    handle(input::Lost{what});
  } else if (phase_ <= Phase::kParking) {
    abandon_cut(what);
  } else {
    // Only Halt ends a snapshot or a save.
    if (cut_) report_abandoned(what);
    enter(Phase::kRunning);
    decide({ranks.front(), {.kind = msg::FaultKind::kResume, .text = what}});
  }
}

Deadline Machine::time_of(uint32_t injection) const {
  const msg::PlannedInjection& planned = plan_.injections[injection];
  if (!planned.phase.empty()) return triggers_[injection] == Trigger::kDue ? now_ : Deadline::max();
  const bool target_runs =
      phase_ >= Phase::kRunning && !halt_wanted_ && !exited_.contains(planned.rank);
  if (!planned.timed || triggers_[injection] != Trigger::kPending ||
      (planned.kind != msg::InjectionKind::kPreempt &&
       planned.kind != msg::InjectionKind::kCoordinator && !target_runs)) {
    return Deadline::max();
  }
  return Deadline(std::chrono::nanoseconds(plan_.start_nanoseconds + planned.after_nanoseconds));
}

void Machine::fire_timed_injections() {
  for (uint32_t id = 0; id < triggers_.size() && phase_ != Phase::kEnded; ++id) {
    if (now_ < time_of(id)) continue;
    const msg::PlannedInjection& planned = plan_.injections[id];
    if (planned.kind == msg::InjectionKind::kPreempt ||
        planned.kind == msg::InjectionKind::kDiskFull ||
        planned.kind == msg::InjectionKind::kCoordinator || takes_the_agent(planned.kind)) {
      fire(id);
    } else {
      triggers_[id] = Trigger::kArmed;
      send(planned.rank,
           msg::Arm{{.id = id, .kind = planned.kind, .awaits_check = planned.awaits_check}});
    }
  }
}

void Machine::fire(uint32_t injection) {
  const msg::PlannedInjection& planned = plan_.injections[injection];
  if (std::exchange(triggers_[injection], Trigger::kFired) == Trigger::kFired) {
    // The rank still waits for it, so the coordinator that recorded it has died.
    if (takes_the_agent(planned.kind)) send(planned.rank, msg::Arm{{injection, planned.kind}});
    return;
  }
  tell("injected " + planned.name);
  record({.kind = EventKind::kInjected, .rank = planned.rank, .text = planned.name});
  if (planned.kind == msg::InjectionKind::kPreempt && plan_.no_recovery) {
    send_all(msg::Arm{{injection, planned.kind}});
  } else if (planned.kind == msg::InjectionKind::kPreempt) {
    handle(input::Preempted{});
  }
  if (planned.kind == msg::InjectionKind::kDiskFull) full_disks_.insert(planned.rank);
  if (planned.kind == msg::InjectionKind::kCoordinator) effects_.emplace_back(effect::Die{});
  if (takes_the_agent(planned.kind)) send(planned.rank, msg::Arm{{injection, planned.kind}});
}

void Machine::end(Outcome outcome, int status, std::string text) {
  // Ranks that run on after a failure which we have not yet answered prove nothing by their exit.
  const bool own_exit = outcome == Outcome::kCompleted || outcome == Outcome::kFailed;
  if (ending_ || (own_exit && halt_wanted_)) return;
  ending_ = {outcome, status, std::move(text)};
}

void Machine::accept_failed_exit() {
  failed_exit_deadline_ = Deadline::max();
  if (const std::optional<Ending> failed = std::exchange(failed_exit_, std::nullopt))
    end(failed->outcome, failed->status, failed->text);
}

void Machine::stop(const std::string& trouble) {
  accept_failed_exit();
  const std::string how = trouble.empty() ? "" : " without a new checkpoint (" + trouble + ")";
  end(Outcome::kStopped, kExitRunAgain,
      fmt::format("stopped{}; the same command resumes from {}", how, start_point_name()));
}

void Machine::conclude() {
  const Ending ending = *ending_;
  if (phase_ == Phase::kStarting && !exited_.empty()) report_recovery();
  if (cut_) report_abandoned(ending.text.empty() ? "the job has ended" : ending.text);
  // Without that rank, the others cannot finalise MPI.
  if (!has_lost_a_rank_) send_all(msg::Finish{});
  if (has_lost_a_rank_ && plan_.agents.scratch.empty()) send_all(msg::Dismiss{});
  effects_.emplace_back(effect::End{stamp({.kind = EventKind::kFinished,
                                           .checkpoint = safe_ ? safe_->checkpoint : 0,
                                           .rank = ending.rank,
                                           .text = ending.text,
                                           .outcome = ending.outcome,
                                           .status = ending.status})});
  enter(Phase::kEnded);
}

void Machine::note_reached(Phase phase) {
  const uint64_t count = ++entries_.at(static_cast<size_t>(phase));
  for (size_t id = 0; id < triggers_.size(); ++id) {
    const msg::PlannedInjection& planned = plan_.injections[id];
    if (triggers_[id] == Trigger::kPending && planned.phase == name_of(phase) &&
        count >= planned.count)
      triggers_[id] = Trigger::kDue;
  }
}

void Machine::enter(Phase phase) {
  phase_ = phase;
  phase_began_ = now_;
  post_office_.clear();
  // Ranks begin these two before we do, which may be never.
  if (phase != Phase::kConverging && phase != Phase::kResuming) note_reached(phase);
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) awaited_.insert(rank);
}

bool Machine::answered(uint32_t rank) { return awaited_.erase(rank) != 0 && awaited_.empty(); }

void Machine::send(uint32_t rank, msg::Command::Body body) {
  effects_.emplace_back(effect::Send{rank, {epoch_, std::move(body)}});
}

void Machine::send_all(const msg::Command::Body& body) {
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) send(rank, body);
}

void Machine::tell(std::string line) { effects_.emplace_back(effect::Say{std::move(line)}); }

JobEvent Machine::stamp(JobEvent event) {
  // Until this launch has started the job, it stands where the last one left it.
  event.epoch = safe_ ? epoch_ : inheritance_.epoch;
  event.launches = safe_ ? ledger_.launches() : inheritance_.launches;
  event.effort = ledger_.take_effort();
  return event;
}

void Machine::record(JobEvent event) {
  effects_.emplace_back(effect::Record{stamp(std::move(event))});
}

std::string Machine::start_point_name() const {
  if (!safe_) return "where this run would have";
  if (safe_->checkpoint == 0) return "the beginning";
  return fmt::format("checkpoint {}", safe_->checkpoint);
}

}  // namespace reprise::coordinator
