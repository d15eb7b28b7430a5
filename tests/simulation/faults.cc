#include "tests/simulation/faults.h"

#include <csignal>

#include "tests/simulation/world.h"

namespace reprise::simulation {

using coordinator::Phase;

Faults::Faults(World& world) : world_(world), left_(world.dice.below(9)) { choose_moment(); }

void Faults::choose_moment() {
  Dice& dice = world_.dice;
  phase_.reset();
  if (dice.percent(50))
    phase_ = static_cast<Phase>(dice.between(0, static_cast<int>(Phase::kEnded)));
  patience_ = 600;
  countdown_ = dice.between(0, phase_ ? 25 : dice.pick({10, 60, 400}));
}

void Faults::consider() {
  if (left_ == 0 || world_.coordinator() == nullptr) return;
  if (phase_ == world_.coordinator()->phase() || --patience_ == 0) phase_.reset();
  if (phase_ || countdown_-- > 0) return;
  --left_;
  inject();
  choose_moment();
}

void Faults::inject() {
  const uint32_t rank = world_.dice.below(world_.program.ranks());
  const uint64_t choice = world_.dice.below(100);
  if (choice < 22) return hit_application(rank);
  if (choice < 37) return hit_device(rank);
  if (choice < 49) return hit_agent(rank);
  if (choice < 62) return hit_disk();
  if (choice < 75) return request();
  tell("the coordinator dies");
  world_.kill_coordinator();
}

void Faults::hit_application(uint32_t rank) {
  Application* application = world_.agent(rank).application();
  if (application == nullptr) return;
  const uint64_t choice = world_.dice.below(10);
  if (choice < 3) {
    tell("SIGKILL", rank);
    return application->die(SIGKILL);
  }
  ++excuses_.suspicions;
  if (choice < 5) {
    tell("SIGSEGV", rank);
    application->die(SIGSEGV);
  } else if (choice < 8) {
    tell("a script's child dies", rank);
    application->lose_child();
  } else {
    ++excuses_.stalls;
    // Under the default timeout, a rank that blocks may be waited for without end.
    const bool stops = choice == 8 || world_.setup.hang_timeout == 0s;
    tell(stops ? "the application is stopped" : "the application blocks", rank);
    stops ? application->stop() : application->block();
  }
}

void Faults::hit_device(uint32_t rank) {
  Application* application = world_.agent(rank).application();
  if (application == nullptr) return;
  const msg::Fault fault = world_.dice.pick<msg::Fault>({
      {.kind = msg::FaultKind::kDevice, .text = "a launch is cut short", .replayable = true},
      {.kind = msg::FaultKind::kSticky, .text = "a wild store"},
      {.kind = msg::FaultKind::kSticky, .text = "an ECC error", .hardware = true},
      {.kind = msg::FaultKind::kNccl, .text = "a NCCL error"},
      {.kind = msg::FaultKind::kResume, .text = "the driver cannot restore"},
  });
  excuses_.suspicions += !fault.replayable && !fault.hardware;
  tell(fault.text.c_str(), rank);
  application->fail(fault);
}

void Faults::hit_agent(uint32_t rank) {
  Agent& agent = world_.agent(rank);
  switch (world_.dice.below(6)) {
    case 0:
      tell("a node is lost", rank);
      world_.disk.lose_local_tier();
      excuses_.damage = true;
      return agent.die();
    case 1:
      tell("an agent dies", rank);
      return agent.die();
    case 2:
      tell("a connection is lost", rank);
      return agent.lose_connection();
    case 3:
      tell("a GPU is lost", rank);
      return agent.lose_device();
    case 4:
      tell("a short partition", rank);
      return agent.partition(world_.dice.between(1, 1000) * 1ms);
    default:
      tell("a long partition", rank);
      ++excuses_.stalls;
      excuses_.suspicions += 2;  // The others seem to hang, and again after a rollback.
      return agent.partition(world_.dice.between(1, 100) * 1s);
  }
}

void Faults::hit_disk() {
  const uint64_t choice = world_.dice.below(10);
  if (choice < 7) {
    tell("a part of a checkpoint or a restore will fail");
    const auto operation =
        static_cast<Operation>(world_.dice.between(0, static_cast<int>(Operation::kRestore)));
    excuses_.suspicions += operation == Operation::kRestore;
    doomed_.insert(operation);
  } else if (choice == 7) {
    tell("the newest checkpoint is damaged");
    excuses_.damage = true;
    world_.disk.damage_newest();
  } else {
    const bool sticks = world_.dice.percent(20);
    tell(sticks ? "the disk sticks" : "the disk is slow");
    excuses_.stuck_disk |= sticks;
    world_.coordinator()->stall_disk(sticks ? 2000s : 5s);
  }
}

void Faults::request() {
  if (world_.dice.percent(40)) {
    tell("preemption");
    return world_.preempt();
  }
  const bool stop = world_.dice.percent(40);
  tell(stop ? "checkpoint --stop" : "checkpoint");
  world_.feed(coordinator::input::CheckpointWanted{stop, true});
}

void Faults::tell(const char* what, std::optional<uint32_t> rank) {
  ++world_.tally.faults;
  ++excuses_.faults;
  world_.trace("*** {}{}", what, rank ? fmt::format(", at rank {}", *rank) : "");
}

}  // namespace reprise::simulation
