#include "agent/agent.h"

#include <cuda.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "agent/sigterm.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/protocol/link_version.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr auto kHeartbeatPeriod = 200ms;
// Beyond so many ranks the period grows, so that the coordinator's load does not.
constexpr uint32_t kRanksAtFullRate = 512;
// A dying process closes its socket before its parent learns of its end.
constexpr auto kTimeToDie = 300ms;

// A socket that has room takes this much without waiting.
constexpr size_t kMostInlineBytes = 32 * kKiB;

bool is_readable(int fd) { return wait_readable(fd, {}); }

bool has_room(int socket) {
  pollfd writable{.fd = socket, .events = POLLOUT};
  return poll(&writable, 1, 0) > 0;
}

}  // namespace

Agent::Agent(MpiKeeper& mpi, CoordinatorLink& coordinator, Tracer& tracer, Ledger ledger,
             Application& application)
    : mpi_(mpi),
      coordinator_(coordinator),
      tracer_(tracer),
      ledger_(std::move(ledger)),
      application_(application),
      gpus_([&coordinator](std::string trouble) {
        coordinator.send({.body = msg::DeviceLost{std::move(trouble)}});
      }) {}

Status Agent::run() {
  const auto period =
      kHeartbeatPeriod * std::max(mpi_.ranks(), kRanksAtFullRate) / kRanksAtFullRate;
  for (Deadline heartbeat = Clock::now() + period; !outcome_;) {
    wait_for_event(heartbeat);
    REPRISE_TRY(handle_events());
    if (Clock::now() >= heartbeat && !outcome_) {
      beat();
      heartbeat = Clock::now() + period;
    }
  }
  return *outcome_;
}

void Agent::beat() {
  if (std::exchange(slabs_opened_, false)) application_.memory().expect_saves();
  judge_activity();
  machine_.on_quiet_spell();
  // Each time, since the coordinator may be a new one.
  if (has_had_sigterm()) report(machine_.epoch(), msg::Signalled{});
}

void Agent::judge_activity() {
  if (!machine_.runs() || application_.tree() == nullptr) return activity_.forget_processes();
  const msg::Progress progress = ledger_.progress();
  uint64_t steps = progress.launches.total + progress.calls + progress.steps;
  for (const msg::MessageCount& sent : mpi_.sent()) steps += sent.count;
  activity_.look(
      {steps, ledger_.is_stalled(), mpi_.has_waiting_call(), channel_.has_value(),
       application_.tree()->proc_folder()},
      [this] { tell(msg::Probe{}); }, Clock::now());
}

void Agent::wait_for_event(Deadline deadline) {
  std::vector<pollfd> watched;
  const auto watch = [&](int fd) { watched.push_back({.fd = fd, .events = POLLIN}); };
  watch(coordinator_.ready_fd());
  watch(listener_.get());
  watch(process_.get());
  if (channel_) {
    watch(channel_->fd());
    if (has_room(channel_->fd())) {
      watch(summaries_.ready_fd());
    } else {
      watched.back().events |= POLLOUT;
    }
  }
  if (const Saver* saver = application_.saver()) watch(saver->done_fd());
  if (const ProcessTree* tree = application_.tree()) {
    watch(tree->ended_fd());
    for (const int fd : application_.output()->read_ends()) watch(output_in_doubt_ ? -1 : fd);
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  poll(watched.data(), watched.size(), static_cast<int>(std::max(left, 0ms).count()));
}

Status Agent::handle_events() {
  keep_output();
  // Asked first, so that all that the application said before its end is read before we act on it.
  const std::optional<ProcessEnd> end =
      application_.tree() != nullptr ? application_.tree()->ended() : std::nullopt;
  read_interceptor();
  send_summaries();
  if (!end && !channel_ && process_ && is_readable(process_.get())) {
    process_.reset();
    output_in_doubt_ |= machine_.awaits_return();
    if (machine_.awaits_return() && !ends_whole()) machine_.on_process_gone();
  }
  if (end && application_.tree() != nullptr) {
    if (end->signal != 0) output_in_doubt_ = false;  // No parent has outlived it.
    // An exit vouches for all output. A death must not wait, since peers may be acting on it.
    if (end->signal == 0) kill();
    machine_.on_ended(end->exit_code, end->signal);
    kill();
  }
  if (listener_ && is_readable(listener_.get())) accept_interceptor();
  if (application_.saver() != nullptr && is_readable(application_.saver()->done_fd())) {
    tracer_.add_phase("save", saving_since_);
    machine_.on_saved(saving_cut_, application_.finish_save());
  }
  while (!outcome_) {
    const std::optional<msg::Command> command = REPRISE_TRY(mail_.next_command());
    if (!command) break;
    if (std::holds_alternative<msg::Abandon>(command->body) && application_.saver() != nullptr)
      application_.saver()->note_resumed();
    machine_.on_command(*command);
  }
  return {};
}

// A parent learns of a death only after both of these signs, so it has printed nothing before them.
bool Agent::has_died() const {
  pollfd hung_up{.fd = channel_ ? channel_->fd() : -1, .events = POLLRDHUP};
  return poll(&hung_up, 1, 0) > 0 ||
         (machine_.awaits_return() && process_ && is_readable(process_.get()));
}

void Agent::accept_death() {
  output_in_doubt_ = false;
  keep_output();
}

void Agent::keep_output() {
  if (application_.output() == nullptr) return;
  const std::array<int, 2> waiting = application_.output()->waiting();
  if (waiting == std::array<int, 2>{} || output_in_doubt_ || has_died()) return;
  if (const Status kept = application_.output()->drain(waiting); !kept) {
    machine_.on_message(msg::Refused{kept.error().text()});
  }
}

// ---- The interceptor

void Agent::accept_interceptor() {
  Result<Channel> accepted = Channel::accept(listener_.get());
  if (!accepted) return;
  // A process that follows another may come before we have seen the first one go.
  read_interceptor();
  if (!listener_) return;
  if (!channel_) {
    channel_ = accepted.take();
    Result<Fd> process = channel_->watch_peer();
    process_ = process ? process.take() : Fd();  // If it has gone already, the channel tells us.
    summaries_.end_connection();
    activity_.forget_processes();
  }
  if (!machine_.on_connected()) listen(false);
}

void Agent::read_interceptor() {
  while (channel_ && is_readable(channel_->fd())) {
    Result<Channel::Message> message = channel_->receive();
    if (!message) return on_channel_end();
    const Result<msg::ToAgent> decoded = msg::decode<msg::ToAgent>(message->bytes);
    if (!decoded) {
      return machine_.on_message(
          msg::Refused{"the application wrote to Reprise's own socket; "
                       "it must not use descriptors that it did not open"});
    }
    serve(decoded->body, message->fds.empty() ? Fd() : std::move(message->fds[0]));
  }
}

void Agent::on_channel_end() {
  channel_.reset();
  output_in_doubt_ |= !machine_.expects_disconnection();
  if (machine_.expects_disconnection() || !ends_whole()) machine_.on_disconnected();
}

// The application's end says more than the loss of one process does.
bool Agent::ends_whole() const {
  return wait_readable(application_.tree()->ended_fd(), Clock::now() + kTimeToDie);
}

void Agent::serve(const msg::ToAgent::Body& body, Fd fd) {
  std::visit(Overloaded{
                 [&](const msg::OpenSlab& request) { open_slab(request); },
                 [&](const msg::FreeSlab& request) { application_.memory().free(request.id); },
                 [&](const msg::Regenerated& request) { check_regenerated(request); },
                 [&](const msg::Pulse& pulse) { activity_.note(pulse); },
                 [&](const msg::Due& due) {
                   tracer_.catch_up();  // The coordinator is about to choose a point of the step.
                   machine_.on_message(due);
                 },
                 [&](const msg::Summarize& request) { summaries_.request(request, std::move(fd)); },
                 [&](const auto&) {
                   keep_output();  // What it printed before a fault or a refusal comes first.
                   machine_.on_message(body);
                 },
             },
             body);
}

// Nobody may be reading, as while the interceptor prepares for a snapshot. So this never waits.
void Agent::send_summaries() {
  while (channel_ && has_room(channel_->fd())) {
    std::optional<msg::Reply> reply = summaries_.take();
    if (!reply) return;
    if (reply->data.size() <= kMostInlineBytes) {
      tell(std::move(*reply));
      continue;
    }
    const Result<Fd> file = make_memory_file("summary", 0);
    const int fd = file && write_all(file->get(), reply->data) ? file->get() : -1;
    send(msg::Reply{.request = reply->request}, std::span(&fd, fd < 0 ? 0 : 1));
  }
}

void Agent::open_slab(const msg::OpenSlab& request) {
  const Result<Fd> exported = application_.memory().open(request.slab, request.create);
  if (exported) {
    gpus_.watch(request.slab.device_uuid);
    slabs_opened_ = !coordinator_.settings().criu.empty();
    const int fd = exported->get();
    return send(msg::Reply{.request = request.request}, std::span(&fd, 1));
  }
  if (exported.error().next == Error::Next::kFreeDeviceMemory) {
    return tell(msg::Reply{.request = request.request, .status = CUDA_ERROR_OUT_OF_MEMORY});
  }
  const Error error{exported.error().within("the agent cannot provide device memory").cause,
                    "leave device memory to the driver with --save driver"};
  machine_.on_message(msg::Refused{error.text()});
}

void Agent::check_regenerated(const msg::Regenerated& request) {
  const Status restored = application_.finish_restore();
  if (restored) return tell(msg::Reply{.request = request.request});
  machine_.on_message(msg::Fault{.kind = msg::FaultKind::kResume, .text = restored.error().text()});
}

void Agent::send(msg::ToInterceptor::Body body, std::span<const int> fds) {
  // If it has died, the end of the channel tells us.
  if (channel_) (void)channel_->send(encode(msg::ToInterceptor{std::move(body)}), fds);
}

void Agent::welcome(msg::Welcome welcome) {
  welcome.version = kLinkVersion;
  welcome.rank = mpi_.rank();
  welcome.ranks = mpi_.ranks();
  welcome.settings = coordinator_.settings().rank;
  welcome.saving = application_.saver() != nullptr;
  welcome.regenerate = application_.awaits_recipe();
  welcome.moves = application_.take_moves();
  std::vector<int> fds{ledger_.fd(), mpi_.mailbox_fd(), tracer_.fd()};
  if (welcome.settings.verdicts) fds.push_back(application_.output()->verdict_fd());
  if (welcome.saving) fds.push_back(application_.saver()->board_fd());
  send(std::move(welcome), fds);
}

void Agent::listen(bool on) {
  if (!on) return listener_.reset();
  if (listener_) return;
  if (Status opened = open_listener(); !opened) outcome_ = std::move(opened);
}

// A new name each time: nobody can have taken it while we were not listening.
Status Agent::open_listener() {
  const std::string name = fmt::format("reprise-{:016x}", random_u64());
  listener_ = REPRISE_TRY(Channel::listen(name));
  const std::string link = application_.paths().agent_link(mpi_.rank());
  unlink(link.c_str());
  if (symlink(name.c_str(), link.c_str()) != 0) return errno_error("cannot make " + link);
  return {};
}

// ---- The rest of AgentMachine::Rank

void Agent::report(uint64_t epoch, msg::Report::Body body) {
  if (std::holds_alternative<msg::Resumed>(body) && application_.saver() != nullptr)
    application_.saver()->note_resumed();
  msg::Progress progress = ledger_.progress();
  progress.transfer =
      application_.saver() != nullptr ? application_.saver()->progress() : restored_;
  progress.activity = machine_.has_exited() ? msg::Activity::kGone : activity_.activity();
  coordinator_.send({epoch, progress, std::move(body)});
}

void Agent::warn(std::string_view text) { say("rank {}: {}", mpi_.rank(), text); }

Status Agent::start(const msg::Start& start) {
  ledger_.go_back_to(start.image);
  output_in_doubt_ = false;
  activity_ = {};
  tracer_.begin_epoch(machine_.epoch());
  const int64_t begin = unix_nanoseconds();
  Status started = application_.start(start, mail_, [&](msg::Transfer transfer) {
    restored_ = transfer;
    machine_.on_quiet_spell();
  });
  restored_ = {};
  if (start.checkpoint != 0) tracer_.add_phase("restore", begin);
  // That comes first, or the checkpoint would be blamed.
  if (!started && !start.image.slabs.empty()) {
    if (const Status healthy = application_.memory().check_health(); !healthy)
      report(machine_.epoch(), msg::DeviceLost{healthy.error().text()});
  }
  return started;
}

Status Agent::capture(const msg::Quiet& memory, uint64_t messages) {
  const int64_t begin = unix_nanoseconds();
  Status captured = application_.capture(memory, messages);
  ledger_.add_hashing(tracer_.add_phase("hash", begin));
  return captured;
}

Result<msg::Offer> Agent::freeze(uint64_t cut, bool attached) {
  const int64_t begin = unix_nanoseconds();
  Result<msg::Offer> frozen = application_.freeze(cut, attached, ledger_.progress(), mail_);
  ledger_.add_dumping(tracer_.add_phase("dump", begin));
  // CRIU dumps a dead child as readily as a live one.
  if (attached && has_died()) return Error{"the process has died"};
  return frozen;
}

Status Agent::save(const msg::Save& save) {
  saving_cut_ = save.cut;
  saving_since_ = unix_nanoseconds();
  return application_.save(save);
}

void Agent::kill() {
  application_.kill();
  listener_.reset();
  channel_.reset();
  process_.reset();
  keep_output();
}

void Agent::reset() {
  application_.cancel_save();
  if (Status done = mpi_.reset(Clock::now() + 2min); !done) outcome_ = std::move(done);
}

void Agent::lose_node() {
  application_.cancel_save();
  application_.tier().destroy();
  raise(SIGKILL);
}

void Agent::finish() {
  accept_death();
  application_.cancel_save();
  mpi_.finish();
  outcome_ = Status{};
}

}  // namespace reprise
