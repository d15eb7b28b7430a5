#include "coordinator/service/agents.h"

#include <fmt/core.h>
#include <kj/debug.h>
#include <sys/eventfd.h>

namespace reprise::coordinator {
namespace {

// Silence is counted in looks, so that time in which we were suspended or stuck does not count.
constexpr int kLooksPerTimeout = 16;
constexpr size_t kMostHeldCalls = 3;
constexpr size_t kSendsAtOnce = 32;

}  // namespace

Agents::Agents(JobDriver& driver, const msg::Plan& plan)
    : driver_(driver),
      spans_hosts_(plan.spans_hosts),
      timeout_(plan.node_timeout_nanoseconds),
      ranks_(plan.ranks),
      next_look_(timeout_.count() == 0 ? Deadline::max() : Clock::now()) {}

void Agents::join(input::Joined joined, const msg::Host& host) {
  KJ_REQUIRE(joined.rank < ranks_.size() && !ranks_[joined.rank].joined && !driver_.ended(),
             "the job has no such free rank");
  Rank& rank = ranks_[joined.rank];
  rank.joined = true;
  rank.host = host.name;
  rank.silent_looks = 0;
  driver_.note_host(host);
  feed(joined);
}

std::string Agents::name_of(uint32_t rank) const {
  const std::string& host = ranks_[rank].host;
  return fmt::format("rank {}{}", rank, spans_hosts_ && !host.empty() ? " on " + host : "");
}

void Agents::leave(uint32_t rank) {
  ranks_[rank].gone = true;
  driver_.worker().reply([&driver = driver_, rank, name = name_of(rank)] {
    driver.feed(input::Lost{name + ": its agent has gone", rank});
  });
}

void Agents::feed(Input input) {
  const Deadline next_tick = driver_.next_tick();
  driver_.feed(std::move(input));
  // Most reports change nothing until the last rank's has come.
  if (driver_.has_commands() || driver_.ended() || driver_.next_tick() < next_tick) wake();
}

void Agents::wake() { eventfd_write(driver_.worker().replies_fd(), 1); }

kj::Promise<Agents::Answer> Agents::answer(uint32_t rank) {
  auto call = kj::newPromiseAndFulfiller<Answer>();
  ranks_[rank].held_calls.push_back(kj::mv(call.fulfiller));
  flush(ranks_[rank]);
  return kj::mv(call.promise);
}

void Agents::flush(Rank& rank) {
  Answer& unsent = rank.unsent;
  if (rank.held_calls.size() <= (unsent.commands.empty() ? kMostHeldCalls : 0)) return;
  const uint64_t sent = unsent.earlier + unsent.commands.size();
  rank.held_calls.front()->fulfill(std::exchange(unsent, {.earlier = sent}));
  rank.held_calls.pop_front();
}

void Agents::send_commands(kj::WaitScope& loop) {
  std::vector<effect::Send> sends = driver_.take_commands();
  for (effect::Send& send : sends) {
    told_to_end_ |= msg::is_one_of<msg::Finish, msg::Dismiss>(send.command.body);
    ranks_[send.rank].unsent.commands.push_back(std::move(send.command));
  }
  for (size_t i = 0; i < sends.size(); ++i) {
    flush(ranks_[sends[i].rank]);
    // The loop takes all that is ready one step at a time, and thousands do not fit in a cache.
    if ((i + 1) % kSendsAtOnce == 0) loop.poll();
  }
}

void Agents::look_for_silence() {
  if (Clock::now() < next_look_) return;
  next_look_ = Clock::now() + timeout_ / kLooksPerTimeout;
  // In a takeover, those that have not joined hold leases too.
  for (uint32_t id = 0; id < ranks_.size(); ++id) {
    Rank& rank = ranks_[id];
    if (rank.gone || (!rank.joined && !driver_.takes_over())) continue;
    if (++rank.silent_looks <= kLooksPerTimeout + 1) continue;
    rank.gone = true;
    if (!silent_) silent_ = id;
    feed(input::Lost{fmt::format("{}: its agent has been silent for {:g} s", name_of(id),
                                 std::chrono::duration<double>(timeout_).count()),
                     id});
  }
}

std::optional<uint32_t> Agents::lingering() const {
  for (uint32_t id = 0; told_to_end_ && id < ranks_.size(); ++id) {
    const bool may_run = ranks_[id].joined || (spans_hosts_ && driver_.takes_over());
    if (may_run && !ranks_[id].gone) return id;
  }
  return std::nullopt;
}

}  // namespace reprise::coordinator
