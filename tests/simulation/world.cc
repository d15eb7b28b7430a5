#include "tests/simulation/world.h"

#include <algorithm>

namespace reprise::simulation {
namespace {

// Far more than any job takes.
constexpr uint64_t kMostEvents = 1'000'000;
constexpr Duration kLongestJob = 10h;

Setup make_setup(Dice& dice) {
  Setup setup{.step_time = dice.pick<Duration>({200us, 2ms, 20ms}),
              .thread_time = dice.pick<Duration>({20us, 1ms}),
              .network_time = dice.pick<Duration>({50us, 1ms, 10ms}),
              .disk_time = dice.pick<Duration>({100us, 10ms}),
              .snapshot_time = dice.pick<Duration>({100us, 10ms}),
              .hang_timeout = dice.pick<Duration>({0s, 20s, 20s, 20s})};
  if (dice.percent(40)) {
    setup.every_launches = dice.between(1, 4);
  } else {
    setup.checkpoint_period = setup.step_time * dice.between(1, 10);
  }
  return setup;
}

}  // namespace

World::World(uint64_t seed, Bug bug, bool traces, Tally& totals)
    : Scheduler(seed, traces),
      program(make_program(dice)),
      setup(make_setup(dice)),
      tally(totals),
      disk(program.ranks()),
      tamperer(bug) {}

void World::run() {
  trace("{} ranks, {} communicators{}{}", program.ranks(), program.communicators.size(),
        program.uses_nccl ? ", NCCL" : "", program.is_script ? ", under a script" : "");
  launch();
  for (uint64_t events = 0; !is_over_; ++events) {
    require(events < kMostEvents && now() < Deadline(kLongestJob) && step(), "progress",
            "the job does not end; the coordinator is {}",
            coordinator_ ? name_of(coordinator_->phase()) : "gone");
    ++tally.events;
    if (!is_over_) faults.consider();
  }
  if (disk.has_completed) referee.check_results();
}

// ---- The supervisor

void World::launch() {
  takeover_.cancel();
  launcher_end_.cancel();
  coordinator_.reset();
  agents_.clear();
  is_over_ = disk.has_completed || disk.holds_failure();
  if (is_over_) return;
  trace("a launch begins");
  is_preempted_ = false;
  has_launcher_ = true;
  renew_fabric();
  start_coordinator();
  for (uint32_t rank = 0; rank < program.ranks(); ++rank)
    agents_.push_back(std::make_unique<Agent>(*this, rank));
}

void World::start_coordinator() {
  ++coordinators_;
  referee.note_new_coordinator();
  coordinator_ = std::make_unique<Coordinator>(*this);
  if (is_preempted_) preempt();
}

// Later, since the caller is among what it destroys.
void World::end_launch() {
  next_launch_.set({}, [this] { launch(); });
}

void World::kill_coordinator() {
  coordinator_.reset();
  for (const auto& agent : agents_) agent->note_coordinator_death();
  takeover_.set(delay(20ms), [this] {
    if (disk.has_completed || !has_launcher_) return end_launch();
    trace("another coordinator starts");
    start_coordinator();
  });
}

void World::preempt() {
  is_preempted_ = true;
  feed(coordinator::input::Preempted{});
}

// The launcher ends all ranks once one has gone.
void World::note_agent_end() {
  launcher_end_.set(delay(100ms), [this] {
    if (!std::exchange(has_launcher_, false)) return;
    for (const auto& agent : agents_) agent->die();
    feed(coordinator::input::Lost{"the launcher has gone"});
  });
}

void World::feed(coordinator::Input input) {
  if (coordinator_) coordinator_->feed(std::move(input));
}

// ---- MPI

void World::renew_fabric() {
  reset_limit_.cancel();
  fabric_ = std::make_shared<Fabric>(program);
}

void World::note_reset() {
  reset_limit_.set(2min, [this] { agents_.front()->die(); });
  if (!std::ranges::all_of(agents_, &Agent::is_resetting)) return;
  renew_fabric();
  for (const auto& agent : agents_) agent->end_reset();
}

void World::post(uint32_t to, Letter letter) {
  fabric_->send(to, letter);
  at(now() + delay(setup.network_time), fabric_, [this, to] {
    fabric_->deliver(to);
    wake(to);
  });
}

void World::wake(uint32_t rank) {
  if (Application* application = agent(rank).application()) application->wake();
}

}  // namespace reprise::simulation
