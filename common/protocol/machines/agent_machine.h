// The agent's side of job.capnp and rank.capnp. It has no I/O, clock or threads: events come in
// through its methods, and it acts through a Rank.
#pragma once

#include <optional>
#include <vector>

#include "common/protocol/rank.h"

namespace reprise {

class AgentMachine {
 public:
  // One rank's application, device memory and MPI. Each call returns within a deadline, and causes
  // no event before it has returned.
  class Rank {
   public:
    virtual ~Rank() = default;

    virtual void report(uint64_t epoch, msg::Report::Body body) = 0;
    virtual void warn(std::string_view text) = 0;
    virtual void tell(msg::ToInterceptor::Body body) = 0;
    // Completes the message with what the machine does not know, and sends it.
    virtual void welcome(msg::Welcome welcome) = 0;
    // Whether an interceptor can connect.
    virtual void listen(bool on) = 0;
    // Whether time counts as the job's stall.
    virtual void stall(bool on) = 0;
    // The time since it was turned on was none after all.
    virtual void forget_stall() = 0;

    virtual Status start(const msg::Start& start) = 0;
    // Frees the device memory of a process that has gone.
    virtual void forget_process() = 0;
    virtual void hold_messages(bool on) = 0;
    virtual std::vector<msg::MessageCount> sent_messages() = 0;
    [[nodiscard]] virtual bool left_mpi_unfinished() = 0;
    [[nodiscard]] virtual uint64_t launches() = 0;

    // The halves of a snapshot: the agent's own state, then the application's processes.
    virtual Status capture(const msg::Quiet& memory, uint64_t messages) = 0;
    virtual Result<msg::Offer> freeze(uint64_t cut, bool attached) = 0;
    virtual void thaw() = 0;
    virtual Status save(const msg::Save& save) = 0;

    // A death has been handed over, so what was printed after it is the job's output after all.
    virtual void accept_death() = 0;
    // Afterwards no event comes from the application.
    virtual void kill() = 0;
    // Cancels any save, and resets MPI together with the other ranks.
    virtual void reset() = 0;
    virtual void finish() = 0;
    virtual void cancel_save() = 0;
    // An injection: takes the node's local tier, and the agent.
    virtual void lose_node() = 0;
  };

  explicit AgentMachine(Rank& rank) : rank_(rank) {}

  [[nodiscard]] uint64_t epoch() const { return epoch_; }

  void on_command(const msg::Command& command);
  // A process has connected. False if it is turned away.
  [[nodiscard]] bool on_connected();
  void on_message(const msg::ToAgent::Body& body);
  // The connection has ended, and the application's first process lives on.
  void on_disconnected();
  // The process that connected last has ended, whether or not it was connected then.
  void on_process_gone();
  // After every message that the application sent.
  void on_ended(int exit_code, int signal);
  void on_saved(uint64_t cut, Result<msg::RankImage> image);
  // Whether the connection may end now without that being a crash.
  [[nodiscard]] bool expects_disconnection() const { return life_.link == Link::kLeaving; }
  // Whether a process that should be there has no connection: from Released to the next Ready.
  [[nodiscard]] bool awaits_return() const;
  // Whether the application is there, and between snapshots.
  [[nodiscard]] bool runs() const {
    return life_.phase >= Phase::kRunning && life_.phase <= Phase::kParked;
  }
  [[nodiscard]] bool has_exited() const {
    return life_.phase == Phase::kEnded && !life_.awaits_decision;
  }
  void on_quiet_spell() { report(msg::Heartbeat{}); }

 private:
  enum class Phase {
    kIdle,       // No application.
    kRestoring,  // Until the restored interceptor is ready.
    kRunning,
    kParking,
    kParked,
    kReleasing,
    kFrozen,
    kResuming,
    kEnded,  // The application is gone, and the coordinator has been told.
  };
  enum class Link { kNone, kWelcomed, kReady, kLeaving };

  // Everything that ends with the application.
  struct Life {
    Phase phase = Phase::kIdle;
    Link link = Link::kNone;
    std::vector<msg::Injection> injections;
    std::vector<msg::Command> deferred;  // Until the interceptor is ready for them.
    std::optional<msg::Converge> round;
    uint64_t cut = 0;
    uint64_t generation = 0;
    msg::Quiet quiet;
    std::string snapshot_error;
    bool attached_at_cut = false;
    bool awaits_decision = false;  // On a death, which the interceptor cannot wait for itself.
    std::optional<int> status;
    std::vector<msg::Report::Body> repeatable;  // For a coordinator that takes over.
    bool resumes_when_frozen = false;
  };

  void on(const msg::Start& start);
  void on(const msg::Converge& round);
  void on(const msg::Park& park);
  void on(const msg::Abandon& abandon);
  void on(const msg::Snapshot& snapshot);
  void on(const msg::Save& save);
  void on(const msg::Resume& resume);
  void on(const msg::Decision& decision);
  void on(const msg::Arm& arm);
  void on(const msg::Shared& shared);
  void on(const msg::Halt& halt);
  void on(const msg::Finish& finish);
  void on(const msg::Survey& survey);
  void on(const msg::Adopt& adopt);
  void on(const msg::Delivery&) {}  // Of a trade that has been given up.
  void on(const msg::Dismiss&) {}   // The link to the coordinator sees to it.

  void on_ready(const msg::Ready& ready);
  void on_quiet(const msg::Quiet& quiet);
  void on_fault(const msg::Fault& fault);
  void freeze();
  void run_on();
  void note_snapshot(const Status& status);
  void report_death(msg::FaultKind kind, int code, std::string text);
  void report_vanished();
  void report_exit();
  void report(msg::Report::Body body);
  template <typename Kind>
  void forget_reports();

  Rank& rank_;
  uint64_t epoch_ = 0;
  uint64_t last_cut_ = 0;
  Life life_;
};

}  // namespace reprise
