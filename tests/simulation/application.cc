#include "tests/simulation/application.h"

#include <array>
#include <csignal>
#include <cstring>

#include "tests/simulation/describe.h"
#include "tests/simulation/world.h"

namespace reprise::simulation {
namespace {

constexpr std::array kStepNames{"compute",    "append",           "launch",
                                "collective", "async collective", "synchronize",
                                "send",       "receive",          "exit"};

}  // namespace

Application::Application(World& world, uint32_t rank, Memory memory)
    : world_(world),
      rank_(rank),
      memory_(std::move(memory)),
      program_thread_(world),
      service_thread_(world),
      worked_(world.now()),
      link_(memory_.has_session ? Link::kKnocking : Link::kNone) {
  wake();
}

void Application::wake() {
  program_thread_.set(world_.delay(world_.setup.step_time), [this] { run(); });
  service_thread_.set(world_.delay(world_.setup.thread_time), [this] { serve(); });
}

void Application::freeze(bool on) {
  frozen_ = on;
  wake();
}

msg::Activity Application::activity() const {
  if (world_.now() < worked_ + 500ms) return msg::Activity::kWorking;
  if (stopped_) return msg::Activity::kStopped;
  return blocked_ ? msg::Activity::kBlocked : msg::Activity::kWaiting;
}

// ---- Faults

void Application::die(int signal) {
  if (end_) return;
  end_ = {0, signal};
  disconnect(Link::kNone);
}

void Application::lose_child() {
  // Otherwise nobody can tell that from a failure of the script's own.
  if (!world_.program.is_script || !memory_.has_connected || memory_.has_said_goodbye) return;
  end_process();
  memory_.exit_code = 128 + SIGKILL;
  program_thread_.cancel();
  program_thread_.set(world_.delay(50ms), [this] { run(); });
}

void Application::fail(msg::Fault fault) {
  if (!memory_.has_session || memory_.has_said_goodbye || memory_.latent_fault) return;
  if (fault.kind != msg::FaultKind::kResume && memory_.gate.closed()) return;
  fault.first_suspect = fault.last_suspect = memory_.gate.launches();
  if (fault.kind != msg::FaultKind::kResume) {
    memory_.latent_fault = std::move(fault);
    return wake();
  }
  if (!channel_ || !memory_.has_connected || link_ == Link::kServing) return;
  send(std::move(fault));
  link_ = Link::kNone;
}

// ---- The program's thread

void Application::run() {
  if (!can_run() || blocked_ || awaits_decision_) return;
  const std::vector<Step>& steps = world_.program.steps[rank_];
  if (memory_.exit_code || memory_.next == steps.size()) {
    end_ = {memory_.exit_code.value_or(0), 0};
    return disconnect(Link::kNone);
  }
  const Step& step = steps[memory_.next];
  const std::optional<uint64_t> result = attempt(step);
  flush_gate();
  if (!result) return;
  world_.trace("rank {} step {}: {} {}", rank_, memory_.next,
               kStepNames.at(static_cast<size_t>(step.kind)), step.operand);
  memory_.value = stir(memory_.value, *result);
  require(memory_.value == step.expected, "same result", "step {} of rank {} gave another value",
          memory_.next, rank_);
  ++memory_.next;
  memory_.gate.leave();
  worked_ = world_.now();
  world_.agent(rank_).note_work();
  if (step.kind != StepKind::kExit || world_.program.is_script) return wake();
  end_ = {0, 0};
}

std::optional<uint64_t> Application::attempt(const Step& step) {
  if (step.kind == StepKind::kCompute) return step.operand;
  if (step.kind == StepKind::kAppend) {
    world_.disk.files[rank_].push_back(memory_.value);
    return 0;
  }
  if (!std::exchange(memory_.has_session, true)) {
    link_ = Link::kKnocking;
    wake();
  }
  return call(step);
}

std::optional<uint64_t> Application::call(const Step& step) {
  Gate& gate = memory_.gate;
  switch (step.kind) {
    case StepKind::kLaunch:
      if (!gate.empty() || gate.try_launch(step.operand)) {
        if (!surfaces_fault()) return step.operand;
      }
      return std::nullopt;
    case StepKind::kSynchronize:
      if (!gate.try_enter() || surfaces_fault() || !drain_device()) return std::nullopt;
      return std::exchange(memory_.device_results, 0);
    case StepKind::kSend:
      if (!gate.try_enter()) return std::nullopt;
      world_.post(step.operand, {rank_, stir(memory_.value, 0)});
      return 0;
    case StepKind::kReceive:
      if (!gate.try_enter()) return std::nullopt;
      gate.leave();  // One that has to wait is retracted.
      return world_.fabric().receive(rank_, step.operand);
    case StepKind::kExit:
      return exit();
    default:
      return collective(step);
  }
}

std::optional<uint64_t> Application::collective(const Step& step) {
  const uint32_t members = world_.program.communicators[step.operand].size();
  if (!memory_.gate.try_enter({step.operand, members})) return std::nullopt;
  if (!memory_.blocked_in) {
    if (surfaces_fault()) return std::nullopt;
    const Memory::Collective entered{step.operand,
                                     world_.fabric().enter(step.operand, rank_, memory_.value)};
    for (const uint32_t rank : world_.program.communicators[step.operand]) world_.wake(rank);
    memory_.has_communicator = world_.program.uses_nccl;
    if (step.kind == StepKind::kAsyncCollective) {
      memory_.on_device.push_back(entered);
      return 0;
    }
    memory_.blocked_in = entered;
  }
  const auto result = world_.fabric().result(step.operand, memory_.blocked_in->call);
  if (result) memory_.blocked_in.reset();
  return result;
}

std::optional<uint64_t> Application::exit() {
  if (memory_.has_said_goodbye) {
    end_process();
    return 0;
  }
  if (!memory_.gate.try_enter() || surfaces_fault()) return std::nullopt;
  send(msg::Goodbye{});
  memory_.has_said_goodbye = true;
  memory_.gate.leave();
  wake();
  return std::nullopt;
}

bool Application::surfaces_fault() {
  if (!memory_.latent_fault) return false;
  flush_gate();
  send(*memory_.latent_fault);
  return awaits_decision_ = true;
}

bool Application::drain_device() {
  std::erase_if(memory_.on_device, [&](const Memory::Collective& entered) {
    const auto result = world_.fabric().result(entered.communicator, entered.call);
    memory_.device_results += result.value_or(0);
    return result.has_value();
  });
  return memory_.on_device.empty();
}

void Application::end_process() {
  memory_.has_session = awaits_decision_ = false;
  disconnect(Link::kNone);
}

// ---- The service thread

void Application::connect(std::shared_ptr<Channel> channel) {
  channel_ = std::move(channel);
  link_ = Link::kConnected;
}

void Application::serve() {
  if (!can_run() || link_ == Link::kNone) return;
  if (link_ == Link::kKnocking) return world_.agent(rank_).wake();
  if (link_ == Link::kJoining) {
    if (world_.fabric().join(communicator_id_, rank_)) become_ready();
  } else if (cut_to_park_ && memory_.gate.empty() && drain_device()) {
    park();
  } else if (!channel_->to_interceptor.empty()) {
    const msg::ToInterceptor::Body body = std::move(channel_->to_interceptor.front());
    channel_->to_interceptor.pop_front();
    if (world_.traces()) world_.trace("interceptor {} <- {}", rank_, describe(body));
    on_message(body);
    flush_gate();
    wake();
  }
}

void Application::on_message(const msg::ToInterceptor::Body& body) {
  std::visit(Overloaded{
                 [&](const msg::Welcome& welcome) { on_welcome(welcome); },
                 [&](const msg::Converge& round) { memory_.gate.converge(round); },
                 [&](const msg::Park& park) {
                   memory_.gate.close();
                   cut_to_park_ = park.cut;
                 },
                 [&](const msg::Abandon&) {
                   cut_to_park_.reset();
                   memory_.gate.open(world_.setup.every_launches);
                 },
                 [&](const msg::Release&) {
                   send(msg::Released{});
                   disconnect(Link::kKnocking);
                 },
                 [&](const msg::Decision& decision) { on_decision(decision.rung); },
                 [&](const msg::Shared& shared) {
                   if (link_ != Link::kAwaitsId) return;
                   std::memcpy(&communicator_id_, shared.value.data(), sizeof communicator_id_);
                   link_ = Link::kJoining;
                   world_.fabric().join(communicator_id_, rank_);
                   for (uint32_t rank = 0; rank < world_.program.ranks(); ++rank) world_.wake(rank);
                 },
                 [](const auto&) {},
             },
             body);
}

void Application::on_welcome(const msg::Welcome& welcome) {
  if (welcome.converge.cut != 0) memory_.gate.converge(welcome.converge);
  if (!memory_.has_communicator) return become_ready();
  link_ = Link::kAwaitsId;
  const uint64_t id = world_.dice.next();
  const ByteView bytes = std::as_bytes(std::span(&id, rank_ == 0 ? 1 : 0));
  send(msg::Share{std::to_string(welcome.generation), {bytes.begin(), bytes.end()}});
}

void Application::on_decision(msg::Rung rung) {
  require(std::exchange(awaits_decision_, false), "one decision for a fault",
          "rank {} gets a decision that it did not ask for", rank_);
  if (rung == msg::Rung::kHandOver) {
    send(msg::Goodbye{});
    memory_.has_said_goodbye = true;
    memory_.exit_code = 1;
    return;
  }
  require(memory_.latent_fault->replayable, "one decision for a fault",
          "rank {} is told to replay what it cannot", rank_);
  memory_.latent_fault.reset();
}

void Application::become_ready() {
  link_ = Link::kServing;
  send(msg::Ready{std::exchange(memory_.has_connected, true)});
  memory_.gate.open(world_.setup.every_launches);
  flush_gate();
  wake();
}

void Application::park() {
  send(msg::Quiet{.cut = *std::exchange(cut_to_park_, std::nullopt),
                  .error = memory_.latent_fault ? memory_.latent_fault->text : "",
                  .counters = memory_.gate.counters()});
  wake();
}

void Application::send(msg::ToAgent::Body body) {
  channel_->to_agent.push_back(std::move(body));
  world_.agent(rank_).wake();
}

void Application::flush_gate() {
  for (msg::ToAgent::Body& body : memory_.gate.take_messages()) send(std::move(body));
}

void Application::disconnect(Link next) {
  if (channel_) std::exchange(channel_, nullptr)->closed = true;
  link_ = next;
  world_.agent(rank_).wake();
}

}  // namespace reprise::simulation
