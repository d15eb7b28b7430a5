// The steps of a checkpoint, from the first round of its cut to its commit.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/protocol/anchor.h"
#include "common/protocol/machines/coordinator_machine.h"
#include "common/protocol/machines/save_division.h"

namespace reprise::coordinator {

// After a save there has failed.
constexpr uint64_t kCutsWithoutLocalTier = 20;
// A process that holds cuts off may end without allowing them.
constexpr std::chrono::seconds kHoldLookPeriod{5};
// After an error that may pass. The pause grows fourfold each time.
constexpr std::chrono::milliseconds kFirstRetryPause{20};
constexpr int kMostRetries = 4;

uint64_t Machine::serving_cut() const {
  return phase_ >= Phase::kAiming && phase_ <= Phase::kParking ? last_cut_ : last_cut_ + 1;
}

bool Machine::can_cut() const { return !plan_.agents.criu.empty() && exited_.empty(); }

bool Machine::in_cut(Phase phase, uint64_t cut) const { return phase_ == phase && cut_->id == cut; }

Clock::duration Machine::stall() const { return cut_->released.value_or(now_) - cut_->began; }

void Machine::handle(input::CheckpointWanted wanted) {
  job_tier_wanted_ |= wanted.by_user;
  if (wanted.stop) {
    stop_wanted_ = true;
  } else if (serving_cut() > last_cut_) {
    cut_wanted_ = true;
  }
}

void Machine::on(uint32_t rank, msg::Due) {
  hangs_.note(rank, msg::Activity::kWorking);
  held_off_until_ = Deadline::max();
  const bool served = cut_ && (phase_ < Phase::kSaving || cut_->frozen);
  if (!served) cut_wanted_ = true;
}

void Machine::begin_cut() {
  const uint32_t ranks = plan_.ranks;
  cut_wanted_ = false;
  ++last_cut_;
  cut_ = Cut{.id = last_cut_,
             .agreement = CutAgreement(last_cut_, ranks),
             .counters = std::vector<std::vector<msg::Counter>>(ranks),
             .messages = std::vector<uint64_t>(ranks),
             .offers = std::vector<msg::Offer>(ranks),
             .images = std::vector<msg::RankImage>(ranks),
             .began = now_};
  CutAdvice& advice = cut_->advice;
  if (adviser_) advice = adviser_({last_cut_, safe_->in_job, safe_->anchor, now_ - safe_since_});
  if (last_cut_ < next_local_cut_) advice.tier = msg::Tier::kJob;
  if (!trusts_recipes_) advice.recipe_bytes_per_operation.reset();
  const bool aims = !advice.aims.empty() && last_cut_ >= next_aimed_cut_ &&
                    (!preempted_ || advice.aims_in_a_hurry);
  enter(aims ? Phase::kAiming : Phase::kConverging);
  note_reached(Phase::kConverging);
  send_round(cut_->agreement.begin(aims));
  effects_.emplace_back(effect::ReserveCut{last_cut_});
}

void Machine::send_round(msg::Converge round) {
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (phase_ == Phase::kAiming) round.aim = cut_->advice.aims[rank];
    send(rank, round);
  }
}

Deadline Machine::aim_deadline() const {
  if (phase_ != Phase::kAiming) return Deadline::max();
  const Deadline last = phase_began_ + cut_->advice.patience;
  return std::min(last,
                  std::min(last, cut_->agreement.waiting_since()) + cut_->advice.longest_wait);
}

void Machine::stop_aiming() {
  cut_->began = std::min(now_, cut_->agreement.waiting_since());
  enter(Phase::kConverging);
  send_round(cut_->agreement.begin());
}

void Machine::on(uint32_t rank, const msg::Position& position) {
  if (!in_cut(Phase::kAiming, position.cut) && !in_cut(Phase::kConverging, position.cut)) return;
  if (auto round = cut_->agreement.update(rank, position, now_)) return send_round(*round);
  if (!cut_->agreement.agreed()) return;
  if (phase_ == Phase::kAiming) {
    cut_->began = now_;
    aims_missed_ = 0;
  }
  enter(Phase::kParking);
  const std::vector<uint64_t>& steps = cut_->advice.step_launches;
  for (uint32_t to = 0; to < plan_.ranks; ++to)
    send(to, msg::Park{cut_->id, steps.empty() ? 0 : steps[to]});
}

void Machine::on(uint32_t rank, const msg::Parked& parked) {
  if (!in_cut(Phase::kParking, parked.cut)) return;
  if (parked.held_off) return postpone_cut(rank);
  if (!parked.error.empty()) return abandon_cut(fmt::format("rank {}: {}", rank, parked.error));
  cut_->counters[rank] = parked.counters;
  for (const msg::MessageCount& sent : parked.sent) {
    if (sent.rank < plan_.ranks) cut_->messages[sent.rank] += sent.count;
  }
  if (!answered(rank)) return;
  if (!counters_agree(cut_->counters)) return abandon_cut("the ranks parked at different calls");
  cut_->began += now_ - phase_began_;  // The devices were finishing the job's own work.
  enter(Phase::kSnapshotting);
  cut_->frozen = true;
  for (uint32_t to = 0; to < plan_.ranks; ++to) {
    send(to, msg::Snapshot{cut_->id, cut_->messages[to]});
  }
}

void Machine::on(uint32_t rank, const msg::Snapshotted& snapshotted) {
  if (!in_cut(Phase::kSnapshotting, snapshotted.cut)) return;
  fail_cut(rank, snapshotted.error, snapshotted.may_pass);
  cut_->offers[rank] = snapshotted.offer;
  if (!answered(rank)) return;
  if (!cut_->error.empty() && cut_->may_pass && cuts_retried_ < kMostRetries) return retry_cut();
  cuts_retried_ = 0;
  if (!cut_->error.empty()) return close_cut();
  enter(Phase::kJournalling);
  effects_.emplace_back(effect::BeginJournal{cut_->id});
}

void Machine::handle(const input::JournalBegun& begun) {
  if (!in_cut(Phase::kJournalling, begun.cut)) return;
  if (!begun.status) {
    cut_->error = begun.status.error().text();
    return close_cut();
  }
  begin_saves();
  if (!preempted_ && !stop_wanted_) resume();
}

void Machine::begin_saves() {
  enter(Phase::kSaving);
  if (std::exchange(job_tier_wanted_, false) || preempted_ || stop_wanted_)
    cut_->advice.tier = msg::Tier::kJob;
  if (in_grace_ && !shuns_local_tier()) cut_->advice.tier = cut_->advice.tier_in_grace;
  const bool has_base =
      std::exchange(trusts_base_, true) && !cut_->advice.stores_all && !safe_->images.empty();
  std::vector<msg::Save> saves;
  saves.reserve(plan_.ranks);
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) {
    saves.push_back({.cut = cut_->id,
                     .base = has_base ? safe_->images[rank] : msg::RankImage{},
                     .local = cut_->advice.tier != msg::Tier::kJob,
                     .disk_full = full_disks_.erase(rank) != 0,
                     .resumes = !preempted_ && !stop_wanted_});
  }
  divide_save(std::exchange(cut_->offers, {}), cut_->advice.recipe_bytes_per_operation,
              !plan_.ranks_store_all, saves);
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) send(rank, std::move(saves[rank]));
}

void Machine::resume() {
  if (ending_ || halt_wanted_) return;
  cut_->frozen = false;
  note_reached(Phase::kResuming);
  send_all(msg::Resume{cut_->id});
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank) {
    if (!exited_.contains(rank)) resuming_.insert(rank);
  }
}

void Machine::on(uint32_t rank, msg::Resumed resumed) {
  if (cut_ && resumed.cut != last_cut_) return;
  resuming_.erase(rank);
  if (resuming_.empty() && cut_) cut_->released = now_;
}

void Machine::on(uint32_t rank, const msg::Saved& saved) {
  if (!in_cut(Phase::kSaving, saved.cut)) return;
  fail_cut(rank, saved.error);
  cut_->images[rank] = saved.image;
  if (!answered(rank)) return;
  if (const Status joined = join_images(cut_->images); !joined && cut_->error.empty())
    cut_->error = joined.error().text();
  if (!cut_->error.empty()) return close_cut();
  enter(Phase::kCommitting);
  effects_.emplace_back(
      effect::Commit{epoch_, {cut_->id, cut_->images}, stall(), cut_->advice.tier});
}

void Machine::handle(const input::Committed& committed) {
  if (!in_cut(Phase::kCommitting, committed.cut)) return;
  if (!committed.status) {
    cut_->error = committed.status.error().text();
    trusts_base_ = false;
    return close_cut();
  }
  JobEvent event{.kind = EventKind::kCommitted,
                 .checkpoint = cut_->id,
                 .stall_seconds = std::chrono::duration<double>(stall()).count(),
                 .tier = cut_->advice.tier};
  for (const msg::RankImage& image : cut_->images) add(event.saved, image.saved);
  record(std::move(event));
  effects_.emplace_back(effect::CutEnded{cut_->id, {}});
  const bool in_job = cut_->advice.tier == msg::Tier::kJob;
  const bool anchors = is_anchor(cut_->advice.tier, cut_->images);
  safe_ = StartPoint{cut_->id, std::move(cut_->images), in_job ? cut_->id : safe_->in_job,
                     anchors ? cut_->id : safe_->anchor};
  safe_since_ = cut_->began;
  // A checkpoint from before a failure says nothing of whether the job gets past it.
  if (!halt_wanted_) judge_.note_progress();
  hangs_.note_checkpoint();
  close_cut();
}

void Machine::fail_cut(uint32_t rank, const std::string& error, bool may_pass) {
  cut_->may_pass &= error.empty() || may_pass;
  if (!error.empty() && cut_->error.empty()) cut_->error = fmt::format("rank {}: {}", rank, error);
}

// Ends a cut that has reached Snapshot.
void Machine::close_cut() {
  std::string error = cut_->error;
  if (!error.empty() && phase_ >= Phase::kSaving && cut_->advice.tier != msg::Tier::kJob) {
    next_local_cut_ = cut_->id + kCutsWithoutLocalTier;
    error += "; the next ones go to the job directory, so check that of --local-dir";
  }
  if (cut_->frozen) {
    // A rank that exits spoils the snapshot, and the job may be about to finish.
    if (error.empty() ? preempted_ || stop_wanted_ : preempted_ && exited_.empty()) stop(error);
    resume();
    stop_wanted_ = false;
  }
  if (!error.empty()) report_abandoned(error);
  cut_.reset();
  enter(Phase::kResuming);
}

// Whoever asked for it goes on waiting.
void Machine::retry_cut() {
  resume();
  cut_.reset();
  cut_wanted_ = true;
  held_off_until_ = now_ + kFirstRetryPause * (1 << 2 * cuts_retried_++);
  enter(Phase::kResuming);
}

// Likewise.
void Machine::postpone_cut(uint32_t rank) {
  if (reasons_told_.insert("held off").second)
    tell(fmt::format("rank {} holds checkpoints off, so one waits", rank));
  cut_.reset();
  cut_wanted_ = true;
  held_off_until_ = now_ + kHoldLookPeriod;
  send_all(msg::Abandon{});
  enter(Phase::kRunning);
}

// Ends a cut that has not.
void Machine::abandon_cut(const std::string& why) {
  report_abandoned(why);
  stop_wanted_ = false;
  if (preempted_ && exited_.empty()) stop(why);
  send_all(msg::Abandon{});
  enter(Phase::kRunning);
}

void Machine::report_abandoned(const std::string& why) {
  const bool job_goes_on = !ending_ && !halt_wanted_ && exited_.empty();
  if (job_goes_on && reasons_told_.insert(why).second) {
    tell(fmt::format("checkpoint {} abandoned: {}", cut_->id, why));
  }
  // Until then the job had not been held for it.
  if (phase_ != Phase::kAiming)
    record({.kind = EventKind::kAbandoned, .checkpoint = cut_->id, .text = why});
  effects_.emplace_back(effect::CutEnded{cut_->id, why});
  cut_.reset();
}

}  // namespace reprise::coordinator
