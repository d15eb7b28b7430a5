#include "tests/simulation/coordinator.h"

#include "tests/simulation/describe.h"
#include "tests/simulation/world.h"

namespace reprise::simulation {
namespace {

namespace effect = coordinator::effect;
namespace input = coordinator::input;

msg::Plan plan_of(const World& world) {
  return {.ranks = world.program.ranks(),
          .agents = {.criu = "criu"},
          .watches_hangs = true,
          .hang_timeout_nanoseconds = static_cast<uint64_t>(world.setup.hang_timeout.count())};
}

void trace(const World& world, const coordinator::Input& given) {
  const auto* reported = std::get_if<input::Reported>(&given);
  if (reported == nullptr) {
    if (!msg::is_one_of<input::Tick>(given)) world.trace("coordinator <- {}", describe(given));
  } else if (!msg::is_one_of<msg::Heartbeat>(reported->report.body)) {
    world.trace("coordinator <- rank {}: {} (epoch {})", reported->rank,
                describe(reported->report.body), reported->report.epoch);
  }
}

}  // namespace

Coordinator::Coordinator(World& world)
    : world_(world),
      machine_(plan_of(world), world.tamperer.alter(world.disk.history), world.now(),
               [this](const coordinator::CutRequest& request) { return advise(request); }),
      worker_(world, world.setup.disk_time),
      replies_(world, world.setup.thread_time),
      tick_(world),
      checkpoint_due_(world),
      exit_(world) {
  schedule();
}

coordinator::CutAdvice Coordinator::advise(const coordinator::CutRequest& request) {
  Dice& dice = world_.dice;
  coordinator::CutAdvice advice{.patience = 20 * world_.setup.step_time,
                                .longest_wait = 10 * world_.setup.step_time,
                                .aims_in_a_hurry = dice.percent(50),
                                .stores_all = dice.percent(10)};
  if (request.anchor != 0 && dice.percent(30)) advice.tier = msg::Tier::kLocal;
  if (dice.percent(25))
    advice.aims.assign(world_.program.ranks(), {{dice.below(kKernels)}, dice.percent(50)});
  return advice;
}

void Coordinator::feed(coordinator::Input input) {
  if (world_.traces()) trace(world_, input);
  const coordinator::Phase before = phase();
  const bool is_stale = world_.referee.is_stale(input);
  world_.tamperer.alter(input);
  std::vector<coordinator::Effect> effects = machine_.step(std::move(input), world_.now());
  require(!is_stale || (effects.empty() && phase() == before), "old epochs have no effect",
          "the coordinator acts on a report of an earlier epoch");
  for (coordinator::Effect& effect : effects) {
    world_.tamperer.alter(effect);
    if (world_.traces() && !msg::is_one_of<effect::Send>(effect))
      world_.trace("coordinator: {}", describe(effect));
    world_.referee.check(effect);
    std::visit([this](auto& held) { apply(held); }, effect);
  }
  if (phase() != before) world_.trace("coordinator is {}", name_of(phase()));
  schedule();
}

void Coordinator::schedule() {
  const Deadline next = world_.tamperer.alter(machine_.next_tick(), phase());
  const bool runs = phase() == coordinator::Phase::kRunning;
  require(runs || phase() == coordinator::Phase::kEnded || next != Deadline::max(),
          "every wait has a deadline", "{} has none", name_of(phase()));
  if (next != Deadline::max()) {
    tick_.set(next - world_.now(),
              [this] { world_.now() >= machine_.next_tick() ? feed(input::Tick{}) : schedule(); });
  }
  if (!runs || world_.setup.checkpoint_period == Duration{}) return checkpoint_due_.cancel();
  // A job that can no longer be cut would be asked thousands of times a second.
  checkpoint_due_.set(was_declined_ ? 1s : world_.setup.checkpoint_period, [this] {
    feed(input::CheckpointWanted{});
    was_declined_ = phase() == coordinator::Phase::kRunning;
  });
}

void Coordinator::reply(coordinator::Input input) {
  replies_.send([this, input = std::move(input)] { feed(input); });
}

void Coordinator::apply(effect::Send& send) {
  world_.agent(send.rank).send_command(std::move(send.command));
}

void Coordinator::apply(const effect::Record& record) { world_.disk.append(record.event); }

void Coordinator::apply(const effect::Prepare& prepare) {
  worker_.send([this, prepare] {
    world_.referee.check_prepare(prepare);
    reply(input::Prepared{world_.disk.prepare(prepare)});
  });
}

void Coordinator::apply(const effect::ReserveCut& reserve) {
  worker_.send([this, reserve] { world_.disk.reserve(reserve.cut); });
}

void Coordinator::apply(const effect::BeginJournal& begin) {
  if (world_.tamperer.plants(Bug::kResumeBeforeJournal)) reply(input::JournalBegun{begin.cut});
  worker_.send([this, cut = begin.cut] {
    if (world_.faults.fails(Operation::kJournal))
      return reply(input::JournalBegun{cut, Error{"no space left"}});
    world_.disk.begin_journal(cut);
    reply(input::JournalBegun{cut});
  });
}

void Coordinator::apply(const effect::Commit& commit) {
  worker_.send([this, commit] {
    const uint64_t cut = commit.point.checkpoint;
    if (world_.faults.fails(Operation::kCommit))
      return reply(input::Committed{cut, Error{"no space left"}});
    world_.referee.check_commit(commit);
    world_.disk.manifests[cut] = {commit.point.images, commit.tier};
    reply(input::Committed{cut});
  });
}

void Coordinator::apply(const effect::End& end) {
  exit_.set(world_.delay(10ms), [this, event = end.event] {
    world_.disk.append(event);
    world_.end_launch();
  });
}

}  // namespace reprise::simulation
