#include "analysis/profile/goodput.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace reprise::profile {
namespace {

int64_t time_of(double seconds) { return std::llround(std::clamp(seconds, 0.0, 8e9) * 1e9); }

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

class Tally {
 public:
  void add(const JobEvent& event) {
    for (const PhaseStart& phase : event.phases) enter(phase.name, time_of(phase.unix_seconds));
    const int64_t now = time_of(event.unix_seconds);
    // A log of format 1 may have no phases.
    const bool restarts = event.kind == EventKind::kStarted && event.phases.empty();
    if (!in_run_ || restarts) enter(in_run_ ? "starting" : kJoiningPhase, now);
    const bool has_recovered =
        event.kind == EventKind::kRecovery && event.rung != RecoveryRung::kReexecute;
    if (event.phases.empty() && (has_recovered || !has_started_)) enter("running", now);
    now_ = std::max(now_, now);
    const auto replay = static_cast<int64_t>(event.effort.replay_nanoseconds);
    if (replay != 0) recovering_.push_back({replayed_at_, replayed_at_ + replay});

    if (event.kind == EventKind::kStarted) start(event.checkpoint);
    if (event.kind == EventKind::kCommitted) commit(event);
    if (event.kind == EventKind::kRecovery) replayed_at_ = now_;
    if (event.kind == EventKind::kFinished) {
      end_run();
      relaunching_ = event.outcome == Outcome::kLost;
      over_ = event.outcome == Outcome::kCompleted || event.outcome == Outcome::kFailed;
    }
  }

  Goodput finish(int64_t last_seen, bool running) {
    lose_sight(last_seen);
    if (has_started_ && !running && !over_) lost_.push_back({safe_since_, now_});
    Goodput goodput{.wall = Intervals(wall_), .phases = std::move(phases_)};
    goodput.recovering = Intervals(recovering_).within(goodput.wall);
    const Intervals rest = goodput.wall.without(goodput.recovering);
    goodput.stalled = Intervals(stalled_).within(rest);
    const Intervals work = rest.without(goodput.stalled);
    goodput.lost = Intervals(lost_).within(work);
    goodput.useful = work.without(goodput.lost);
    goodput.disturbed = goodput.recovering.with(goodput.stalled).with(Intervals(saving_));
    return goodput;
  }

 private:
  void enter(const std::string& name, int64_t time) {
    if (name == kGonePhase) return lose_sight(time);
    if (name == kJoiningPhase) {
      lose_sight(now_);
      // The supervisor relaunches at once. Any other run came when somebody asked for it.
      run_began_ = phase_began_ = std::exchange(relaunching_, false) ? now_ : std::max(now_, time);
      now_ = std::max(now_, time);
      in_run_ = true;
    } else {
      now_ = std::max(now_, time);
      end_phase();
    }
    phase_ = name;
    if (name == "snapshotting") snapshot_began_ = now_;
    has_run_ |= name == "running";
  }

  // No event marks the end of these two phases, so the log may stop inside them.
  void lose_sight(int64_t time) {
    if (!in_run_) return;
    if (phase_ == "resuming" || (phase_ == "starting" && !has_run_)) enter("running", now_);
    now_ = std::max(now_, time);
    end_run();
  }

  void end_phase() {
    const Interval time{std::exchange(phase_began_, now_), now_};
    if (phase_ == "aiming") converging_ = 0;
    if (!in_run_ || is_one_of(phase_, {"running", "aiming", "ended"})) return;
    phases_.push_back({phase_, time});
    if (phase_ == "converging") converging_ = time.end - time.begin;
    if (is_one_of(phase_, {"parking", "saving", "committing"})) {
      saving_.push_back(time);
    } else if (is_one_of(phase_, {kJoiningPhase, "halting", "putting files back", "starting"})) {
      if (has_run_) recovering_.push_back(time);
    } else {
      stalled_.push_back(time);
    }
  }

  void end_run() {
    end_phase();
    wall_.push_back({run_began_, now_});
    in_run_ = false;
  }

  void start(uint64_t checkpoint) {
    const int64_t cut = cuts_.try_emplace(checkpoint, now_).first->second;
    if (std::exchange(has_started_, true)) lost_.push_back({cut, now_});
    safe_since_ = now_;
    over_ = false;
  }

  void commit(const JobEvent& event) {
    // Converging has been counted as a phase.
    const int64_t held = time_of(event.stall_seconds) - std::exchange(converging_, 0);
    const int64_t began = std::exchange(snapshot_began_, std::nullopt).value_or(now_ - held);
    stalled_.push_back({began, began + held + time_of(event.costs.wait_seconds)});
    safe_since_ = cuts_[event.checkpoint] = began;
  }

  int64_t now_ = 0;
  bool in_run_ = false;
  bool has_started_ = false;
  bool has_run_ = false;
  bool relaunching_ = false;
  bool over_ = false;
  int64_t run_began_ = 0;
  std::string phase_;
  int64_t phase_began_ = 0;
  int64_t converging_ = 0;  // How long the last cut took to.
  std::optional<int64_t> snapshot_began_;
  int64_t safe_since_ = 0;
  int64_t replayed_at_ = 0;
  std::map<uint64_t, int64_t> cuts_;  // When each checkpoint's was made.
  std::vector<Goodput::Phase> phases_;
  std::vector<Interval> wall_;
  std::vector<Interval> recovering_;
  std::vector<Interval> stalled_;
  std::vector<Interval> saving_;
  std::vector<Interval> lost_;
};

}  // namespace

Goodput goodput_of(std::span<const JobEvent> events, double last_seen_unix_seconds, bool running) {
  Tally tally;
  for (const JobEvent& event : events) tally.add(event);
  return tally.finish(time_of(last_seen_unix_seconds), running);
}

}  // namespace reprise::profile
