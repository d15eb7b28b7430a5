#include "tests/simulation/agent.h"

#include "tests/simulation/describe.h"
#include "tests/simulation/world.h"

namespace reprise::simulation {

namespace input = coordinator::input;

Agent::Agent(World& world, uint32_t rank)
    : world_(world),
      rank_(rank),
      to_coordinator_(world, world.setup.network_time),
      from_coordinator_(world, world.setup.network_time),
      loop_(world),
      heart_(world),
      joiner_(world),
      saver_(world),
      end_(world) {
  joiner_.set(world_.delay(10ms), [this] { join(); });
  note_work();
}

// ---- The link

void Agent::join() {
  if (gone_) return;
  if (world_.coordinator() == nullptr) return joiner_.set(50ms, [this] { join(); });
  if (std::exchange(asked_, world_.coordinators()) == world_.coordinators()) return;
  to_coordinator_.send([this, epoch = link_epoch_] {
    joined_ = asked_;
    world_.feed(input::Joined{rank_, epoch});
  });
}

void Agent::send_command(msg::Command command) {
  if (joined_ == 0) return;
  from_coordinator_.send([this, command = std::move(command)] {
    if (!msg::is_one_of<msg::Survey>(command.body)) link_epoch_ = command.epoch;
    if (msg::is_one_of<msg::Dismiss>(command.body)) return die();
    inbox_.push_back(command);
    wake();
  });
}

void Agent::note_coordinator_death() {
  joined_ = 0;
  to_coordinator_.clear();
  from_coordinator_.lose_tail();
  from_coordinator_.send([this] { join(); });
}

void Agent::flush() {
  if (resetting_ || world_.now() < busy_until_) return;
  for (msg::Report& report : std::exchange(outbox_, {})) {
    if (joined_ == 0) continue;
    to_coordinator_.send(
        [this, report = std::move(report)] { world_.feed(input::Reported{rank_, report}); });
  }
}

void Agent::die() {
  if (std::exchange(gone_, true)) return;
  world_.trace("agent {} ends", rank_);
  kill();
  cancel_save();
  to_coordinator_.lose_tail();
  lose_connection();
  world_.note_agent_end();
}

void Agent::lose_connection() {
  if (std::exchange(joined_, 0) == 0) return;
  from_coordinator_.clear();
  to_coordinator_.send([this] { world_.feed(input::Lost{"its agent has gone", rank_}); });
}

void Agent::partition(Duration time) {
  to_coordinator_.stall(time);
  from_coordinator_.stall(time);
  if (time < kNodeTimeout) return;
  end_.set(kNodeTimeout, [this] {
    die();  // Its lease ends first.
    world_.feed(input::Lost{"its agent has been silent", rank_});
  });
}

// ---- The loop

void Agent::wake() {
  const Duration busy = std::max(busy_until_ - world_.now(), Duration{});
  loop_.set(busy + world_.delay(world_.setup.thread_time), [this] { poll(); });
}

void Agent::work(Duration usual) {
  busy_until_ = std::max(busy_until_, world_.now()) + world_.delay(usual);
  wake();
}

void Agent::poll() {
  if (gone_ || resetting_) return;
  if (world_.now() < busy_until_) return wake();
  flush();
  // The application may have moved on since the loop looked at it.
  const bool looks = inbox_.empty() || world_.dice.percent(50);
  if (looks) watch_application();
  if (finished_save_) finish_save(*std::exchange(finished_save_, std::nullopt));
  if (inbox_.empty()) return;
  const msg::Command command = std::move(inbox_.front());
  inbox_.pop_front();
  obey(command);
  if (!looks || !inbox_.empty()) wake();
}

void Agent::obey(const msg::Command& command) {
  if (world_.traces())
    world_.trace("agent {} <- {} (epoch {})", rank_, describe(command.body), command.epoch);
  machine_.on_command(command);
}

void Agent::watch_application() {
  read_channel();
  if (!application_) return;
  if (const auto end = application_->end()) {
    world_.trace("agent {} sees its application end: code {}, signal {}", rank_, end->exit_code,
                 end->signal);
    kill();
    return machine_.on_ended(end->exit_code, end->signal);
  }
  if (!channel_ && has_lost_process()) {
    watches_process_ = false;
    if (machine_.awaits_return()) machine_.on_process_gone();
  }
  if (channel_ || !listening_ || !application_->knocks()) return;
  channel_ = std::make_shared<Channel>();
  application_->connect(channel_);
  watches_process_ = true;
  if (!machine_.on_connected()) listen(false);
}

void Agent::read_channel() {
  while (channel_ && !channel_->to_agent.empty()) {
    const msg::ToAgent::Body body = std::move(channel_->to_agent.front());
    channel_->to_agent.pop_front();
    if (world_.traces()) world_.trace("agent {} <- its {}", rank_, describe(body));
    machine_.on_message(body);
  }
  if (!channel_ || !channel_->closed) return;
  channel_.reset();
  world_.trace("agent {} sees its channel close", rank_);
  if (machine_.expects_disconnection() || !application_->end()) machine_.on_disconnected();
}

bool Agent::has_lost_process() const {
  return watches_process_ && !application_->memory().has_session;
}

void Agent::note_work() {
  beat_period_ = 200ms;
  heart_.set(beat_period_, [this] { beat(); });
}

// Heartbeats thin out while nothing happens, since a deadline may be an hour away.
void Agent::beat() {
  if (gone_) return;
  machine_.on_quiet_spell();
  beat_period_ += beat_period_ / 2;
  heart_.set(beat_period_, [this] { beat(); });
}

// ---- AgentMachine::Rank

void Agent::report(uint64_t epoch, msg::Report::Body body) {
  if (gone_) return;
  if (application_) {
    progress_.launches.total = application_->memory().gate.launches();
    progress_.calls = application_->memory().gate.calls();
    if (machine_.runs()) progress_.activity = application_->activity();
  }
  if (machine_.has_exited()) progress_.activity = msg::Activity::kGone;
  if (!msg::is_one_of<msg::Heartbeat>(body)) note_work();
  outbox_.push_back({epoch, progress_, std::move(body)});
  flush();
}

void Agent::tell(msg::ToInterceptor::Body body) {
  if (!channel_) return;
  channel_->to_interceptor.push_back(std::move(body));
  application_->wake();
}

void Agent::listen(bool on) {
  listening_ = on;
  if (on) wake();
}

Status Agent::start(const msg::Start& start) {
  require(!application_, "one application", "rank {} is started twice", rank_);
  world_.referee.check_start(rank_, machine_.epoch(), start);
  work(world_.setup.snapshot_time);
  progress_ = {.launches = start.image.launches, .calls = start.image.calls};
  Memory memory;
  if (const Snapshot* snapshot = world_.disk.find(start.image)) {
    const Manifest& manifest = world_.disk.manifests.at(start.checkpoint);
    if (manifest.is_damaged || manifest.is_lost) return Error{"a chunk cannot be read"};
    if (world_.faults.fails(Operation::kRestore)) return Error{"CRIU cannot restore"};
    memory = snapshot->memory;
    world_.fabric().restore(rank_, snapshot->letters);
  }
  application_ = std::make_unique<Application>(world_, rank_, std::move(memory));
  return {};
}

std::vector<msg::MessageCount> Agent::sent_messages() { return world_.fabric().sent(rank_); }

Status Agent::capture(const msg::Quiet& /*memory*/, uint64_t messages) {
  snapshot_.letters = world_.fabric().drain(rank_, messages);
  if (world_.faults.fails(Operation::kCapture)) return Error{"cannot hash device memory"};
  return {};
}

Result<msg::Offer> Agent::freeze(uint64_t cut, bool attached) {
  work(world_.setup.snapshot_time);
  if (application_->end() || world_.faults.fails(Operation::kDump))
    return Error{"CRIU cannot dump"};
  application_->freeze(true);
  if (attached && has_lost_process()) return Error{"the process has died"};
  const Memory& memory = application_->memory();
  // Of so few kinds that ranks and checkpoints share them.
  const std::vector<uint64_t> chunks{memory.value % 4, 4 + memory.next / 8};
  snapshot_ = {rank_, machine_.epoch(), cut, memory, snapshot_.letters, chunks, attached};
  msg::Offer offer;
  for (const uint64_t hash : chunks) offer.chunks.push_back({{hash}, 1});
  return offer;
}

void Agent::thaw() { application_->freeze(false); }

Status Agent::save(const msg::Save& save) {
  saver_.set(world_.delay(world_.setup.disk_time * 4), [this, save] {
    finished_save_ = save;
    wake();
  });
  return {};
}

void Agent::finish_save(const msg::Save& save) {
  if (world_.faults.fails(Operation::kSave))
    return machine_.on_saved(save.cut, Error{"no space left"});
  machine_.on_saved(save.cut, world_.disk.store(snapshot_, save));
}

void Agent::cancel_save() {
  saver_.cancel();
  finished_save_.reset();
}

void Agent::kill() {
  if (application_) progress_.launches.total = application_->memory().gate.launches();
  application_.reset();
  channel_.reset();
  listening_ = watches_process_ = false;
}

void Agent::reset() {
  cancel_save();
  resetting_ = true;
  world_.note_reset();
}

void Agent::end_reset() {
  resetting_ = false;
  wake();
}

}  // namespace reprise::simulation
