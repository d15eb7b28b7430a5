// The coordinator's side of job.capnp, for one launch of a job: starts, cuts, commits, recoveries.
//
// It has no I/O, clock or threads. Whatever it waits for has a deadline, and after effect::End it
// does nothing more. coordinator_machine_cut.cc holds the steps of a checkpoint,
// coordinator_machine_recovery.cc those of starting and recovering, and
// coordinator_machine_takeover.cc those of following a coordinator that has died.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "common/protocol/machines/coordinator_io.h"
#include "common/protocol/machines/cut_agreement.h"
#include "common/protocol/machines/hang_watch.h"
#include "common/protocol/machines/post_office.h"
#include "common/protocol/machines/progress_ledger.h"
#include "common/protocol/machines/recovery_judge.h"
#include "common/protocol/plan.h"

namespace reprise::coordinator {

// What earlier launches of the job have left.
struct Inheritance {
  uint64_t epoch = 0;  // The highest used. 0 if the job has never started.
  uint64_t cut = 0;    // Likewise.
  msg::LaunchCounts launches;
  std::set<std::string> injected;
};

// In the order in which they occur.
enum class Phase {
  kJoining,
  kSurveying,
  kHalting,
  kPreparing,
  kStarting,
  kRunning,
  kAiming,  // The job runs on to the point of its step that the advice names.
  kConverging,
  kParking,
  kSnapshotting,
  kJournalling,
  kSaving,
  kCommitting,
  kResuming,  // What is left of it once the save is over.
  kEnded,
};

const char* name_of(Phase phase);

class Machine {
 public:
  // Asked as each cut begins. It too has no I/O.
  using Adviser = std::function<CutAdvice(const CutRequest&)>;

  Machine(msg::Plan plan, const Inheritance& inheritance, Deadline now, Adviser adviser = {});

  [[nodiscard]] std::vector<Effect> step(Input input, Deadline now);
  // When to step with a Tick, if nothing else comes first.
  [[nodiscard]] Deadline next_tick() const;

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool is_preempted() const { return preempted_; }
  // Whether what the ranks have done since the checkpoint may be about to be taken back.
  [[nodiscard]] bool will_undo_work() const {
    return halt_wanted_ || has_lost_a_rank_ || phase_ < Phase::kStarting;
  }
  [[nodiscard]] std::optional<uint32_t> rank_at_fault() const {
    return recovery_ ? recovery_->rank : std::nullopt;
  }
  [[nodiscard]] const ProgressLedger& progress() const { return ledger_; }
  // Of the cut that is under way, or null.
  [[nodiscard]] const CutAdvice* advice() const { return cut_ ? &cut_->advice : nullptr; }
  // How long that has held the job.
  [[nodiscard]] Clock::duration stall() const;
  // The first cut that would serve a CheckpointWanted given now.
  [[nodiscard]] uint64_t serving_cut() const;
  // Whether the next cut goes to the job directory, whatever the advice.
  [[nodiscard]] bool shuns_local_tier() const { return last_cut_ + 1 < next_local_cut_; }

 private:
  struct Cut {
    uint64_t id;
    CutAgreement agreement;
    std::vector<std::vector<msg::Counter>> counters;
    std::vector<uint64_t> messages;
    std::vector<msg::Offer> offers;
    std::vector<msg::RankImage> images;
    CutAdvice advice;
    Deadline began;                    // To hold the job.
    std::optional<Deadline> released;  // When the last rank resumed.
    bool frozen = false;
    std::string error;     // The first.
    bool may_pass = true;  // Every error that it has.
  };
  // A rollback or relaunch, from when it is decided until the job runs again.
  struct Recovery {
    RecoveryRung rung;
    std::optional<uint32_t> rank;
    std::string cause;
    std::string corrupting_device;
    uint64_t reached_launches = 0;
    Clock::duration lost_time{};
  };
  struct Ending {
    Outcome outcome;
    int status;
    std::string text;
    std::optional<uint32_t> rank;  // That was lost.
  };
  struct Rendezvous {
    Bytes value;
    std::vector<uint32_t> askers;
  };
  enum class Trigger { kPending, kDue, kArmed, kFired };

  static constexpr std::chrono::milliseconds kHangLookPeriod{250};

  void handle(input::Tick);
  void handle(input::Joined joined);
  void handle(const input::Reported& reported);
  void handle(const input::Lost& lost);
  void handle(input::CheckpointWanted wanted);
  void handle(const input::Preempted& preempted);
  void handle(input::TimeUp) { end(Outcome::kCompleted, 0, "ended at its time limit"); }
  void handle(input::Prepared& prepared);
  void handle(const input::JournalBegun& begun);
  void handle(const input::Committed& committed);

  void on(uint32_t /*rank*/, msg::Heartbeat) {}
  void on(uint32_t /*rank*/, const msg::StepShape& shape) {
    hangs_.note_step(std::chrono::nanoseconds(shape.nanoseconds));
  }
  void on(uint32_t rank, const msg::Started& started);
  void on(uint32_t rank, msg::Due);
  void on(uint32_t rank, const msg::Position& position);
  void on(uint32_t rank, const msg::Parked& parked);
  void on(uint32_t rank, const msg::Snapshotted& snapshotted);
  void on(uint32_t rank, msg::Resumed resumed);
  void on(uint32_t rank, const msg::Saved& saved);
  void on(uint32_t rank, const msg::Fault& fault);
  void on(uint32_t rank, msg::Exited exited);
  void on(uint32_t rank, const msg::Refused& refused);
  void on(uint32_t rank, msg::Fired fired);
  void on(uint32_t rank, const msg::Share& share);
  void on(uint32_t rank, const msg::Post& post);
  void on(uint32_t rank, msg::Halted);
  void on(uint32_t rank, msg::Standing standing);
  void on(uint32_t rank, const msg::DeviceLost& lost);
  void on(uint32_t rank, msg::Signalled);

  // Does whatever is wanted and has become possible.
  void advance();
  void deliver_notes();
  void expire();
  void fire_timed_injections();
  [[nodiscard]] Deadline time_of(uint32_t injection) const;
  void fire(uint32_t injection);
  void end(Outcome outcome, int status, std::string text = {});
  void accept_failed_exit();
  void stop(const std::string& trouble);
  void conclude();

  void begin_cut();
  void send_round(msg::Converge round);
  void stop_aiming();
  [[nodiscard]] Deadline aim_deadline() const;
  void begin_saves();
  void abandon_cut(const std::string& why);
  void postpone_cut(uint32_t rank);
  void resume();
  void close_cut();
  void retry_cut();
  void fail_cut(uint32_t rank, const std::string& error, bool may_pass = false);
  void report_abandoned(const std::string& why);
  [[nodiscard]] bool in_cut(Phase phase, uint64_t cut) const;
  [[nodiscard]] bool can_cut() const;

  void decide(const Failure& failure);
  void roll_back(std::optional<uint32_t> rank, std::string cause, std::string device);
  void halt();
  void prepare();
  void report_recovery();
  [[nodiscard]] bool watches_hangs() const;
  void look_for_hang();
  void adopt();

  void enter(Phase phase);
  // For injections that are aimed at it.
  void note_reached(Phase phase);
  // Notes a rank's answer in this phase, and says whether it was the last.
  bool answered(uint32_t rank);
  void send(uint32_t rank, msg::Command::Body body);
  void send_all(const msg::Command::Body& body);
  void tell(std::string line);
  JobEvent stamp(JobEvent event);
  void record(JobEvent event);
  [[nodiscard]] std::string start_point_name() const;

  const msg::Plan plan_;
  const Inheritance inheritance_;
  const Adviser adviser_;
  Deadline now_;
  std::vector<Effect> effects_;

  Phase phase_ = Phase::kJoining;
  Deadline phase_began_;
  std::set<uint32_t> awaited_;
  uint64_t epoch_;
  ProgressLedger ledger_;
  std::vector<Trigger> triggers_;  // One for each injection of the plan.
  std::array<uint64_t, static_cast<size_t>(Phase::kEnded) + 1> entries_{};  // Into each phase.
  std::map<std::string, Rendezvous> rendezvous_;
  PostOffice post_office_;
  std::set<uint32_t> exited_;

  std::set<uint64_t> joined_epochs_;
  std::optional<uint64_t> generation_;  // That ranks of a takeover are in.
  bool adopting_ = false;

  uint64_t last_cut_;
  std::optional<Cut> cut_;
  std::set<uint32_t> resuming_;
  bool cut_wanted_ = false;
  bool stop_wanted_ = false;
  bool job_tier_wanted_ = false;
  Deadline held_off_until_ = Deadline::max();  // By the application, unless it says sooner.
  int cuts_retried_ = 0;                       // In a row.
  uint64_t next_aimed_cut_ = 0;  // Ranks that missed their aim are spared it for a while.
  uint64_t aims_missed_ = 0;     // In a row.
  uint64_t next_local_cut_ = 0;
  bool trusts_recipes_ = true;
  bool trusts_base_ = true;  // That the last checkpoint's packs can be read.
  std::set<uint32_t> full_disks_;
  bool preempted_ = false;
  bool in_grace_ = false;
  Deadline stop_deadline_ = Deadline::max();
  std::set<std::string> reasons_told_;

  std::optional<StartPoint> safe_;  // What a rollback would return to, once that is known.
  Deadline safe_since_;
  effect::Prepare next_prepare_;
  uint64_t restored_ = 0;     // By the latest start.
  uint64_t failed_once_ = 0;  // The checkpoint that is being tried a second time.
  RecoveryJudge judge_;
  HangWatch hangs_;
  Deadline last_step_ = Deadline::max();  // When rank 0 was last seen to have marked one.
  Deadline looked_for_hang_;
  std::set<std::tuple<uint32_t, uint64_t, uint64_t>> hung_at_;  // A rank, its launches and calls.
  uint32_t rollbacks_ = 0;
  std::vector<Failure> echoes_;  // NCCL errors that may only follow from another rank's failure.
  Deadline echo_deadline_ = Deadline::max();
  std::optional<Ending> failed_exit_;  // Which may do the same.
  Deadline failed_exit_deadline_ = Deadline::max();
  std::optional<Recovery> recovery_;
  bool halt_wanted_ = false;
  bool has_lost_a_rank_ = false;
  std::optional<Ending> ending_;
};

}  // namespace reprise::coordinator
