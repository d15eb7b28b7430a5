#include "coordinator/policy/simulation/simulator.h"

#include <algorithm>

namespace reprise::policy {
namespace {

// The cost model takes the median of seven.
constexpr uint64_t kCheckpointsToLearnCosts = 4;

// Everything that an action changes.
struct State {
  struct Held {
    double work_seconds = 0;
    double restore_seconds = 0;
  };

  double seconds = 0;
  double work_seconds = 0;
  ByLevel<Held> held{};  // What a failure of each reach would go back to.
  FailureWatch watch;

  // False if `limit_seconds` came first.
  bool pass(const Passage& passage, double limit_seconds) {
    const auto spend = [&](double length) {
      const double spent = std::min(length, limit_seconds - seconds);
      seconds = spent < length ? limit_seconds : seconds + spent;
      watch.run(spent);
      return spent;
    };
    work_seconds += spend(passage.before_seconds);
    spend(passage.stall_seconds);
    work_seconds += spend(passage.after_seconds);
    return seconds < limit_seconds;
  }

  void commit(size_t level, const CutCost& cost) {
    std::fill_n(held.begin(), level + 1,
                Held{work_seconds - cost.overlap_seconds(), cost.restore_seconds});
  }

  void go_back(Level reach) {
    std::fill_n(held.begin(), reach, held[reach]);
    work_seconds = held[reach].work_seconds;
  }
};

Passage passage_of(double wait_seconds, const CutCost& cost) {
  return {wait_seconds, cost.stall_seconds, cost.overlap_seconds()};
}

class Simulation {
 public:
  Simulation(const Policy& policy, const SimulatedJob& job, std::span<const Failure> failures,
             const Explorer& explorer)
      : policy_(policy),
        job_(job),
        explorer_(explorer),
        failures_(failures),
        known_(policy.choices(job.costs)),
        real_(known_),
        state_{.watch = job.watch} {
    state_.held.fill({0, real_.anywhere()[kJob].restore_seconds});
    begin_allocation();
  }

  Simulated run() && {
    while (!failures_.empty()) {
      follow_shift();
      if (!(state_.seconds < stop_seconds_ ? act() : stop())) recover(true);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] Situation situation_in(const State& state) const {
    Standing standing{.deadline_seconds = std::max(0.0, stop_seconds_ - state.seconds),
                      .phase_seconds = state.work_seconds};
    for (const Level reach : kLevels) {
      standing.at_risk_seconds[reach] = state.work_seconds - state.held[reach].work_seconds;
      standing.restore_seconds[reach] = state.held[reach].restore_seconds;
    }
    return situate(known_, standing, state.watch.hazard());
  }

  [[nodiscard]] CutCost real_cost(const Candidate& cut, size_t level) const {
    if (!unlearned_) return cut.cost[level];
    return real_.cheapest(state_.work_seconds, cut.wait_seconds * (1 - 1e-9), 0).cost[level];
  }

  [[nodiscard]] std::pair<Passage, Situation> try_out(const Situation& now, size_t action) const {
    State state = state_;
    Passage passage;
    if (action != kGoOn) {
      passage = passage_of(now.here.wait_seconds, now.here.cost[action]);
      state.pass(passage, kNever);
      state.commit(action, now.here.cost[action]);
    }
    // Actions are easier to compare over the same time.
    const double window = std::min(now.window_seconds, now.standing.deadline_seconds);
    passage.rest_seconds = std::max(0.0, window - passage.seconds());
    state.pass({passage.rest_seconds}, kNever);
    return {passage, situation_in(state)};
  }

  // This and the next two are false if a failure came meanwhile.
  bool act() {
    const Situation now = situation_in(state_);
    const Decision decision = policy_.decide(known_, now);
    size_t action = decision.action;
    if (explorer_) {
      action = explorer_({state_.seconds, now, [&](size_t tried) { return try_out(now, tried); }},
                         action);
    }
    if (action != kGoOn) {
      if (++cuts_since_anchor_ < kCutsPerAnchor)
        return checkpoint(now.here.wait_seconds, action, real_cost(now.here, action));
      if (!checkpoint(now.here.wait_seconds, kJob, real_.anchor())) return false;
      cuts_since_anchor_ = 0;
      return true;
    }
    const double failure_seconds = failures_.front().seconds;
    return state_.pass({decision.wait_seconds}, std::min(failure_seconds, stop_seconds_)) ||
           stop_seconds_ < failure_seconds;
  }

  bool checkpoint(double wait_seconds, size_t level, const CutCost& cost) {
    if (!state_.pass(passage_of(wait_seconds, cost), failures_.front().seconds)) return false;
    state_.commit(level, cost);
    ++result_.checkpoints[level];
    if (unlearned_ && --*unlearned_ == 0) {
      known_ = real_;
      unlearned_.reset();
    }
    return true;
  }

  bool stop() {
    CutCost cost = real_.anywhere()[kJob];
    cost.stall_seconds = cost.commit_seconds;
    if (!checkpoint(0, kJob, cost)) return false;
    begin_allocation();
    recover(false);
    return true;
  }

  void begin_allocation() {
    stop_seconds_ =
        state_.seconds + std::max(job_.allocation_seconds / 2,
                                  job_.allocation_seconds - stop_lead_seconds(known_.anchor()));
  }

  void follow_shift() {
    if (!job_.shift || shifted_ || state_.seconds < job_.shift->seconds) return;
    shifted_ = true;
    real_ = policy_.choices(job_.shift->costs);
    unlearned_ = kCheckpointsToLearnCosts;
  }

  // Failures that come before the job runs again count as one, with the furthest reach.
  void recover(bool failed) {
    const double reached = state_.work_seconds;
    std::optional<Level> reach;
    const auto ready_seconds = [&] {
      return state_.seconds + job_.restart_seconds + state_.held[kLocal].restore_seconds;
    };
    while (!failures_.empty() && (failed || failures_.front().seconds <= ready_seconds())) {
      const Failure& failure = failures_.front();
      failures_ = failures_.subspan(1);
      failed = false;
      reach = std::max(reach.value_or(kLocal), failure.reach);
      state_.go_back(failure.reach);
      state_.seconds = failure.seconds;
      result_.wasted_seconds.push_back(state_.seconds - state_.work_seconds);
    }
    if (reach) state_.watch.fail(*reach);
    state_.seconds = ready_seconds();
    result_.most_lost_seconds = std::max(result_.most_lost_seconds, reached - state_.work_seconds);
  }

  const Policy& policy_;
  const SimulatedJob& job_;
  const Explorer& explorer_;
  std::span<const Failure> failures_;  // That are still to come.
  JobCosts known_;
  JobCosts real_;
  bool shifted_ = false;
  std::optional<uint64_t> unlearned_;  // Checkpoints until the real costs are known.
  uint64_t cuts_since_anchor_ = 0;
  double stop_seconds_ = kNever;
  State state_;
  Simulated result_;
};

}  // namespace

Simulated simulate(const Policy& policy, const SimulatedJob& job, std::span<const Failure> failures,
                   const Explorer& explorer) {
  return Simulation(policy, job, failures, explorer).run();
}

}  // namespace reprise::policy
