#include "common/protocol/machines/agent_machine.h"

#include <csignal>
#include <cstring>

namespace reprise {
namespace {

using msg::is_one_of;

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? "signal " + std::to_string(signal) : std::string("SIG") + name;
}

}  // namespace

void AgentMachine::report(msg::Report::Body body) {
  if (is_one_of<msg::Fault, msg::Exited, msg::Refused, msg::Fired, msg::Share>(body))
    life_.repeatable.push_back(body);
  rank_.report(epoch_, std::move(body));
}

template <typename Kind>
void AgentMachine::forget_reports() {
  std::erase_if(life_.repeatable, [](const auto& body) { return is_one_of<Kind>(body); });
}

// ---- From the coordinator

void AgentMachine::on_command(const msg::Command& command) {
  if (command.epoch < epoch_) return;
  if (!is_one_of<msg::Survey>(command.body)) epoch_ = command.epoch;
  if (life_.link == Link::kWelcomed &&
      is_one_of<msg::Converge, msg::Park, msg::Abandon>(command.body)) {
    life_.deferred.push_back(command);
    return;
  }
  std::visit([this](const auto& body) { on(body); }, command.body);
}

void AgentMachine::on(const msg::Start& start) {
  life_ = {.injections = start.injections};
  if (const Status started = rank_.start(start); !started) {
    // Trying an older checkpoint would fail alike, and would cost this one.
    if (started.error().blames_surroundings()) return report(msg::Refused{started.error().text()});
    return report(msg::Started{started.error().text()});
  }
  rank_.listen(true);
  life_.phase = start.image.attached ? Phase::kRestoring : Phase::kRunning;
  if (!start.image.attached) report(msg::Started{});
}

void AgentMachine::on(const msg::Converge& round) {
  last_cut_ = round.cut;
  if (life_.resumes_when_frozen) return life_.deferred.push_back({epoch_, round});
  if (life_.phase == Phase::kResuming) return life_.deferred.push_back({epoch_, round});
  if (life_.phase != Phase::kRunning) return;
  life_.round = round;
  if (life_.link == Link::kNone) return report(msg::Position{round.cut, round.round});
  rank_.tell(round);
}

void AgentMachine::on(const msg::Park& park) {
  if (life_.phase != Phase::kRunning) return;
  life_.phase = Phase::kParking;
  life_.cut = park.cut;
  // The device still has work: up to the aim, which every rank has reached, and then until Quiet.
  if (life_.round && !life_.round->aim.after.empty()) rank_.forget_stall();
  life_.round.reset();
  rank_.stall(false);
  rank_.listen(false);
  if (life_.link == Link::kNone) return on_quiet({.cut = park.cut});
  if (life_.link == Link::kLeaving) return;  // Its disconnection answers.
  rank_.tell(park);
  rank_.hold_messages(true);
}

void AgentMachine::on(const msg::Abandon& abandon) {
  life_.round.reset();
  if (life_.phase == Phase::kParking || life_.phase == Phase::kParked) run_on();
  if (life_.phase != Phase::kRunning) return;
  rank_.stall(false);
  if (life_.link != Link::kNone) rank_.tell(abandon);
}

void AgentMachine::on(const msg::Snapshot& snapshot) {
  if (life_.phase != Phase::kParked) return;
  life_.phase = Phase::kReleasing;
  life_.generation = snapshot.cut;
  forget_reports<msg::Share>();
  life_.snapshot_error.clear();
  life_.attached_at_cut = life_.link != Link::kNone;
  if (life_.attached_at_cut) {
    rank_.tell(msg::Release{});
  } else {
    rank_.forget_process();
  }
  // The interceptor lets go of its part meanwhile.
  note_snapshot(rank_.capture(life_.quiet, snapshot.messages));
  if (!life_.attached_at_cut) freeze();
}

void AgentMachine::on(const msg::Save& save) {
  if (const Status begun = rank_.save(save); !begun) on_saved(save.cut, begun.error());
}

void AgentMachine::on(const msg::Resume& resume) {
  if (life_.phase != Phase::kFrozen) return;
  run_on();
  rank_.thaw();
  if (life_.attached_at_cut) {
    life_.phase = Phase::kResuming;
  } else {
    rank_.stall(false);
    report(msg::Resumed{resume.cut});
  }
}

void AgentMachine::on(const msg::Decision& decision) {
  forget_reports<msg::Fault>();
  if (!std::exchange(life_.awaits_decision, false)) return rank_.tell(decision);
  rank_.accept_death();
  if (life_.status) report_exit();
}

void AgentMachine::on(const msg::Arm& arm) {
  if (arm.injection.kind == msg::InjectionKind::kNode) {
    rank_.lose_node();
  } else if (arm.injection.kind == msg::InjectionKind::kGpuLost) {
    report(msg::DeviceLost{"its GPU is lost"});
  } else if (arm.injection.kind != msg::InjectionKind::kKill) {
    if (arm.injection.kind != msg::InjectionKind::kPreempt)
      life_.injections.push_back(arm.injection);
    if (life_.link != Link::kNone) rank_.tell(arm);
  } else if (life_.phase != Phase::kIdle && life_.phase != Phase::kEnded) {
    report(msg::Fired{arm.injection.id});
    rank_.kill();
    on_ended(0, SIGKILL);
  }
}

void AgentMachine::on(const msg::Shared& shared) { rank_.tell(shared); }

void AgentMachine::on(const msg::Halt&) {
  life_ = {};
  rank_.stall(false);
  rank_.kill();
  rank_.reset();
  report(msg::Halted{});
}

void AgentMachine::on(const msg::Finish&) {
  life_ = {};
  rank_.kill();
  rank_.finish();
}

void AgentMachine::on(const msg::Survey&) {
  rank_.cancel_save();
  report(msg::Standing{life_.phase >= Phase::kRunning, life_.generation, last_cut_});
}

void AgentMachine::on(const msg::Adopt&) {
  const bool is_held = life_.phase >= Phase::kReleasing && life_.phase <= Phase::kResuming;
  life_.resumes_when_frozen = life_.phase == Phase::kReleasing;
  on(msg::Resume{life_.cut});
  on_command({epoch_, msg::Abandon{}});
  for (msg::Report::Body& body : std::exchange(life_.repeatable, {})) report(std::move(body));
  if (!is_held) report(msg::Resumed{life_.cut});
}

// ---- From the application

bool AgentMachine::on_connected() {
  if (life_.link != Link::kNone) {
    report(msg::Refused{
        "two processes of one rank use CUDA, NCCL or MPI at once, which is not supported; "
        "start each as a rank of its own with -n"});
    return false;
  }
  if (life_.phase == Phase::kRunning) rank_.forget_process();
  life_.link = Link::kWelcomed;
  msg::Welcome welcome{.injections = life_.injections, .generation = life_.generation};
  if (life_.round) welcome.converge = *life_.round;
  rank_.welcome(std::move(welcome));
  return true;
}

void AgentMachine::on_message(const msg::ToAgent::Body& body) {
  std::visit(Overloaded{
                 [&](const msg::Ready& ready) { on_ready(ready); },
                 [&](const msg::Quiet& quiet) { on_quiet(quiet); },
                 [&](const msg::Released& released) {
                   if (!released.error.empty()) note_snapshot(Error{released.error});
                   life_.link = Link::kLeaving;
                 },
                 [&](const msg::Goodbye&) { life_.link = Link::kLeaving; },
                 [&](const msg::Due& due) {
                   rank_.stall(true);
                   report(due);
                 },
                 [&](const msg::Position& position) {
                   if (life_.round && (position.waiting || !life_.round->aim.after.empty()))
                     rank_.stall(position.waiting);
                   report(position);
                 },
                 [&](const msg::Fault& fault) { on_fault(fault); },
                 [&](const msg::Exited& aborted) {
                   rank_.kill();
                   life_.phase = Phase::kEnded;
                   report(aborted);
                 },
                 [&](const msg::Fired& fired) {
                   std::erase_if(life_.injections, [&](const msg::Injection& injection) {
                     return injection.id == fired.injection;
                   });
                   report(fired);
                 },
                 [&](const msg::Refused& refused) { report(refused); },
                 [&](const msg::Share& share) { report(share); },
                 [](const auto& /*request for a service*/) {},
             },
             body);
}

void AgentMachine::on_ready(const msg::Ready& ready) {
  // A script has gone on to its next program.
  if (awaits_return() && !ready.returning) report_vanished();
  life_.link = Link::kReady;
  const Phase before = std::exchange(life_.phase, Phase::kRunning);
  if (before == Phase::kRestoring) report(msg::Started{});
  if (before == Phase::kResuming) {
    rank_.stall(false);
    report(msg::Resumed{life_.cut});
  }
  for (const msg::Command& command : std::exchange(life_.deferred, {})) on_command(command);
}

void AgentMachine::on_quiet(const msg::Quiet& quiet) {
  if (life_.phase != Phase::kParking || quiet.cut != life_.cut) return;
  life_.phase = Phase::kParked;
  life_.quiet = quiet;
  rank_.stall(true);
  // A process that is on its way out could be missing from the image that expects it.
  const std::string error = life_.link == Link::kLeaving ? "the process is exiting" : quiet.error;
  report(msg::Parked{quiet.cut, error, quiet.counters, rank_.sent_messages(), quiet.held_off});
}

void AgentMachine::on_fault(const msg::Fault& fault) {
  if (life_.phase == Phase::kRestoring) return report(msg::Started{fault.text});
  report(fault);
}

void AgentMachine::on_disconnected() {
  const Link before = std::exchange(life_.link, Link::kNone);
  if (before != Link::kLeaving) return report_vanished();
  if (life_.phase == Phase::kReleasing) return freeze();
  if (life_.phase == Phase::kParking) {
    on_quiet({.cut = life_.cut, .error = "the process has exited"});
  } else if (life_.round) {
    report(msg::Position{life_.round->cut, life_.round->round});
  }
}

bool AgentMachine::awaits_return() const {
  return life_.phase == Phase::kRestoring || life_.phase == Phase::kResuming ||
         ((life_.phase == Phase::kReleasing || life_.phase == Phase::kFrozen) &&
          life_.attached_at_cut);
}

void AgentMachine::on_process_gone() {
  if (!awaits_return() || life_.awaits_decision) return;
  note_snapshot(Error{"the process has died"});
  life_.attached_at_cut = false;
  report_vanished();
  if (life_.phase != Phase::kResuming) return;
  life_.phase = Phase::kRunning;
  rank_.stall(false);
  report(msg::Resumed{life_.cut});
}

void AgentMachine::on_ended(int exit_code, int signal) {
  const bool vanished =
      awaits_return() || life_.link == Link::kWelcomed || life_.link == Link::kReady;
  life_.phase = Phase::kEnded;
  life_.link = Link::kNone;
  life_.status = signal != 0 ? 128 + signal : exit_code;
  if (life_.awaits_decision) return;
  if (signal != 0) return report_death(msg::FaultKind::kSignal, signal, signal_name(signal));
  if (vanished) return report_vanished();
  report_exit();
}

void AgentMachine::on_saved(uint64_t cut, Result<msg::RankImage> image) {
  if (!image) return report(msg::Saved{.cut = cut, .error = image.error().text()});
  report(msg::Saved{.cut = cut, .image = image.take()});
}

// ---- Steps

void AgentMachine::freeze() {
  Result<msg::Offer> offer = msg::Offer{};
  // It could wait for the other ranks, which have gone on.
  if (life_.resumes_when_frozen) note_snapshot(Error{"the cut has been given up"});
  if (life_.snapshot_error.empty()) offer = rank_.freeze(life_.cut, life_.attached_at_cut);
  if (!offer) note_snapshot(offer.error());
  life_.phase = Phase::kFrozen;
  const bool may_pass = !offer && offer.error().next == Error::Next::kTryLater;
  report(msg::Snapshotted{life_.cut, life_.snapshot_error, offer ? offer.take() : msg::Offer{},
                          may_pass});
  if (std::exchange(life_.resumes_when_frozen, false)) on(msg::Resume{life_.cut});
}

void AgentMachine::run_on() {
  life_.phase = Phase::kRunning;
  rank_.hold_messages(false);
  rank_.listen(true);
}

void AgentMachine::note_snapshot(const Status& status) {
  if (!status && life_.snapshot_error.empty()) life_.snapshot_error = status.error().text();
}

void AgentMachine::report_death(msg::FaultKind kind, int code, std::string text) {
  life_.awaits_decision = true;
  const uint64_t launches = rank_.launches();
  report(msg::Fault{.kind = kind,
                    .code = code,
                    .text = std::move(text),
                    .first_suspect = launches,
                    .last_suspect = launches});
}

void AgentMachine::report_vanished() {
  report_death(msg::FaultKind::kVanished, 0, "the death of a child process");
}

void AgentMachine::report_exit() {
  // The other ranks would wait for it for ever. MPI launchers fail such a job too.
  if (life_.status == 0 && rank_.left_mpi_unfinished()) {
    rank_.warn("the program exited without calling MPI_Finalize; call it before it ends");
    life_.status = 1;
  }
  report(msg::Exited{*life_.status});
}

}  // namespace reprise
