#include "interceptor/session.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/base/log.h"
#include "common/base/threads.h"
#include "interceptor/process/forks.h"

namespace reprise::interceptor {
namespace {

using namespace std::chrono_literals;

std::atomic<pid_t> session_pid = 0;
bool forked_child = false;

void forget_in_child() {
  if (forked_child) return;
  recorder::forget_in_child();
  session().link.close_in_child();
  session().attachment.verdicts.reset();
  forked_child = true;
}

// The times of the last kernels are otherwise lost. No thread is waited for.
void finish_profile() {
  if (session_pid != getpid()) return;
  const Pass pass;
  Device& device = session().device;
  if (const std::unique_lock lock(device.turn, std::try_to_lock); lock) device.profiler.flush();
}

// For when there is no agent to tell.
[[noreturn]] void give_up(std::string_view why) {
  say_line(why);
  std::abort();
}

}  // namespace

Session::Session()
    : link([this](const msg::ToInterceptor::Body& body) { on_message(body); }),
      gate(link, attachment),
      device(link, attachment),
      communicators(link, attachment) {
  const char* agent_link = std::getenv(kAgentLinkVariable);
  if (agent_link == nullptr) {
    give_up(
        fmt::format("{} is not set; start the program with `reprise run`, and keep that "
                    "variable in its environment",
                    kAgentLinkVariable));
  }
  session_pid = getpid();
  forks::watch();
  pthread_atfork(nullptr, nullptr, forget_in_child);
  std::atexit(say_goodbye);
  std::atexit(finish_profile);
  // An MPI launcher gives a rank a terminal, and so its progress lines are not held back.
  setlinebuf(stdout);
  // Signals are the application's: none may be delivered to our thread.
  thread_without_signals([this, path = std::string(agent_link)] { serve(path); }).detach();
}

void Session::serve(const std::string& agent_link) {
  Pass::hold_for_ever();
  pthread_setname_np(pthread_self(), "reprise");
  attach(agent_link);
  for (;;) {
    if (cut_to_park_) {
      park(*std::exchange(cut_to_park_, std::nullopt));
    } else if (std::exchange(release_wanted_, false)) {
      gate.note_snapshot();
      const Status released = release();
      recorder::detach();
      attachment = {};
      if (released) forks::forget_withheld();
      link.send(msg::Released{released ? "" : released.error().text()});
      link.disconnect();
      attach(agent_link);
    } else {
      link.pump(60s);
    }
  }
}

void Session::on_message(const msg::ToInterceptor::Body& body) {
  std::visit(Overloaded{
                 [&](const msg::Converge& round) { gate.converge(round); },
                 [&](const msg::Park& park) {
                   gate.close();
                   cut_to_park_ = park;
                 },
                 [&](const msg::Abandon&) {
                   cut_to_park_.reset();
                   gate.open();
                 },
                 [&](const msg::Release&) { release_wanted_ = true; },
                 [&](const msg::Arm& arm) {
                   if (arm.injection.kind != msg::InjectionKind::kPreempt)
                     return device.injector.arm(arm.injection);
                   kill(getpid(), SIGTERM);
                 },
                 [&](const msg::Probe&) {
                   link.send(msg::Pulse{gate.has_calls() || draining_, device.is_exchanging()});
                 },
                 [](const auto&) { give_up("the agent sent a message out of turn"); },
             },
             body);
}

void Session::attach(const std::string& agent_link) {
  Result<Attachment> given = link.connect(agent_link);
  if (!given) stop_job(given.error());
  attachment = given.take();
  // A later run of the job may have other options.
  const msg::RankSettings& settings = attachment.settings();
  const std::tuple analysis(settings.analysis, settings.listing, settings.disassembler);
  if (std::exchange(analysis_, analysis) != analysis) device.kernels.forget_launched();
  device.injector.expect(attachment.welcome.injections);
  if (attachment.welcome.converge.cut != 0) gate.converge(attachment.welcome.converge);
  if (const Status back = reacquire(); !back) {
    // Every checkpoint would fail alike, and none must be given up for that.
    if (!attachment.welcome.moves.empty()) {
      stop_job({back.error().within("cannot move the job to other GPUs").cause,
                "that takes driver 580, GPUs of the same type, and none hidden by "
                "CUDA_VISIBLE_DEVICES; or resume on the same ones"});
    }
    link.send(msg::Fault{.kind = msg::FaultKind::kResume, .text = back.error().text()});
    wait_to_be_killed();
  }
  start_recording(attachment);
  attachment.block().steps.set(steps);
  link.send(msg::Ready{.returning = link.connection() > 1});
  gate.open();
}

void Session::park(const msg::Park& park) {
  // Calls in progress may be waiting for answers, which only this thread reads.
  const auto superseded = [&] { return !gate.closed() || cut_to_park_; };
  for (const Deadline began = Clock::now(); !superseded() && !gate.empty(); link.pump(1ms)) {
    if (gate.declines_cut(Clock::now() - began))
      return link.send(msg::Quiet{.cut = park.cut, .held_off = true});
  }
  if (superseded()) return;
  draining_ = true;
  const bool is_idle = wait_for_device(superseded);
  draining_ = false;
  if (!is_idle) return;
  const Status drained = device.drain();
  if (superseded()) return;
  link.send(msg::Quiet{.cut = park.cut,
                       .error = drained ? "" : drained.error().text(),
                       .counters = gate.counters(),
                       .allocations = device.allocations.in_slabs(),
                       .outlook = device.recipes.prepare(park.step_launches)});
}

bool Session::wait_for_device(FunctionRef<bool()> superseded) {
  const auto idle = std::make_shared<std::atomic<bool>>(false);
  std::thread waiter([this, idle] {
    Pass::hold_for_ever();
    device.wait_until_idle();
    *idle = true;
  });
  while (!superseded() && !*idle) link.pump(1ms);
  *idle ? waiter.join() : waiter.detach();
  return !superseded();
}

Status Session::release() {
  REPRISE_TRY(communicators.release());
  return device.release();
}

Status Session::reacquire() {
  REPRISE_TRY(device.reacquire(attachment.welcome.moves));
  if (attachment.welcome.regenerate) {
    REPRISE_TRY(driver().check(device.recipes.regenerate(), "the recipe cannot be run"));
    (void)link.ask(msg::Regenerated{});
  }
  return communicators.reacquire();
}

Session& session() {
  if (forked_child) [[unlikely]] {
    give_up("a forked child cannot use its parent's MPI or NCCL; exec a new program in it");
  }
  static Session& the_session = *new Session;
  return the_session;
}

bool has_session() { return session_pid == getpid(); }

bool is_forked_child() { return forked_child; }

void say_goodbye() {
  // The child of a vfork shares our memory, and is told apart only by its id.
  if (session_pid != getpid()) return;
  const Pass pass;
  session().link.send(msg::Goodbye{});
}

}  // namespace reprise::interceptor
