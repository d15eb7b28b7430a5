#include "coordinator/service/rpc_service.h"

#include <capnp/rpc-twoparty.h>
#include <kj/async-io.h>
#include <kj/debug.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/protocol/job_codec.h"
#include "common/protocol/rpc.capnp.h"
#include "coordinator/service/agents.h"
#include "coordinator/service/doorkeeper.h"

namespace reprise::coordinator {
namespace {

constexpr std::chrono::seconds kFinishLimit{15};
constexpr std::chrono::seconds kLongestSleep{3600};

class LineServer final : public wire::RankLine::Server {
 public:
  LineServer(Agents& agents, uint32_t rank) : agents_(agents), rank_(rank) {}
  ~LineServer() { agents_.leave(rank_); }

  kj::Promise<void> exchange(ExchangeContext context) override {
    agents_.hear(rank_);
    for (const auto report : context.getParams().getReports()) {
      input::Reported reported{rank_};
      msg::from_wire(report, reported.report);
      agents_.feed(std::move(reported));
    }
    context.releaseParams();
    context.allowCancellation();  // Or a held call would outlast its connection, and hide its end.
    return agents_.answer(rank_).then([context](const Agents::Answer& answer) mutable {
      // Without a hint, each answer would begin with 8 KiB of zeros.
      auto results = context.getResults(capnp::MessageSize{32 * answer.commands.size() + 8, 0});
      results.setEarlier(answer.earlier);
      auto list = results.initCommands(answer.commands.size());
      for (unsigned i = 0; i < list.size(); ++i) msg::to_wire(answer.commands[i], list[i]);
    });
  }

  kj::Promise<void> clock(ClockContext context) override {
    agents_.hear(rank_);
    context.getResults().setUnixNanoseconds(unix_nanoseconds());
    return kj::READY_NOW;
  }

 private:
  Agents& agents_;
  uint32_t rank_;
};

// A promise, and a copyable callback that fulfils it.
template <typename T>
std::pair<kj::Promise<T>, std::function<void(const T&)>> promised() {
  auto pair = kj::newPromiseAndFulfiller<T>();
  auto fulfiller = std::make_shared<kj::Own<kj::PromiseFulfiller<T>>>(kj::mv(pair.fulfiller));
  return {kj::mv(pair.promise), [fulfiller](const T& value) { (*fulfiller)->fulfill(T(value)); }};
}

class CoordinatorServer final : public wire::Coordinator::Server {
 public:
  CoordinatorServer(Agents& agents, const msg::Plan& plan) : agents_(agents), plan_(plan) {}

  kj::Promise<void> join(JoinContext context) override {
    const auto params = context.getParams();
    KJ_REQUIRE(params.getRanks() == plan_.ranks, "the launcher started another number of ranks");
    msg::Host host;
    msg::from_wire(params.getHost(), host);
    agents_.join({params.getRank(), params.getEpoch()}, host);
    context.getResults().setSilenceNanoseconds(plan_.node_timeout_nanoseconds);
    msg::to_wire(plan_.agents, context.getResults().initSettings());
    context.getResults().setLine(kj::heap<LineServer>(agents_, params.getRank()));
    return kj::READY_NOW;
  }

  kj::Promise<void> describe(DescribeContext context) override {
    auto [promise, done] = promised<Result<std::string>>();
    agents_.driver().describe(std::move(done));
    return promise.then([context](const Result<std::string>& json) mutable {
      if (!json) kj::throwFatalException(KJ_EXCEPTION(FAILED, json.error().text().c_str()));
      context.getResults().setJson(*json);
    });
  }

  kj::Promise<void> checkpoint(CheckpointContext context) override {
    auto [promise, done] = promised<effect::CutEnded>();
    agents_.driver().request_checkpoint(context.getParams().getStop(), std::move(done));
    agents_.wake();
    return promise.then([context](const effect::CutEnded& ended) mutable {
      context.getResults().setCheckpoint(ended.cut);
      context.getResults().setError(ended.error);
    });
  }

  kj::Promise<void> collect(CollectContext context) override {
    auto [promise, done] = promised<Result<Collected>>();
    agents_.driver().request_collection(context.getParams().getKeep(), std::move(done));
    return promise.then([context](const Result<Collected>& collected) mutable {
      auto results = context.getResults();
      if (!collected) return results.setError(collected.error().text());
      const std::vector<uint64_t>& ids = collected->checkpoints;
      results.setCheckpoints(kj::arrayPtr(ids.data(), ids.size()));
      results.setFreedBytes(collected->freed_bytes);
    });
  }

 private:
  Agents& agents_;
  const msg::Plan& plan_;
};

kj::Promise<void> follow_signals(kj::AsyncInputStream& stream, signalfd_siginfo& info,
                                 Agents& agents) {
  return stream.read(&info, sizeof info).then([&] {
    if (info.ssi_signo == kStopSignal) {
      agents.feed(input::Preempted{});
    } else {
      agents.feed(input::Lost{"the launcher has gone"});
    }
    return follow_signals(stream, info, agents);
  });
}

}  // namespace

std::optional<uint32_t> serve(JobDriver& driver, const msg::Plan& plan,
                              CoordinatorListener listener, Fd signals) {
  Agents agents(driver, plan);  // The loop's last act is to release the lines with held calls.
  kj::AsyncIoContext io = kj::setupAsyncIo();
  auto receiver = io.lowLevelProvider->wrapListenSocketFd(listener.socket.get());
  capnp::TwoPartyServer server(kj::heap<CoordinatorServer>(agents, plan));
  Doorkeeper doorkeeper(server, io.provider->getTimer(), listener.address.secret, plan.ranks);
  auto signal_stream = io.lowLevelProvider->wrapInputFd(signals.get());
  auto replies = io.lowLevelProvider->wrapInputFd(driver.worker().replies_fd());
  signalfd_siginfo info{};
  auto background = doorkeeper.listen(*receiver)
                        .exclusiveJoin(follow_signals(*signal_stream, info, agents))
                        .fork();

  const auto turn = [&](Deadline until) {
    const std::chrono::nanoseconds sleep = std::clamp<Clock::duration>(
        std::min(until, agents.next_look()) - Clock::now(), {}, kLongestSleep);
    eventfd_t count = 0;
    replies->read(&count, sizeof count)
        .exclusiveJoin(io.provider->getTimer().afterDelay(sleep.count() * kj::NANOSECONDS))
        .exclusiveJoin(background.addBranch())
        .wait(io.waitScope);
    driver.worker().run_replies();
    driver.tick();
    agents.look_for_silence();
    agents.send_commands(io.waitScope);
  };
  while (!driver.ended() || driver.has_commands())
    turn(driver.has_commands() ? Deadline{} : driver.next_tick());

  // The next launch must not meet ranks of this one, and only their leases bound that wait.
  const std::chrono::nanoseconds lease(plan.spans_hosts ? plan.node_timeout_nanoseconds : 0);
  const Deadline limit = Clock::now() + kFinishLimit + 2 * lease;
  while (agents.lingering() && Clock::now() < limit) turn(limit);
  if (const auto rank = agents.lingering()) {
    say("finishing took more than {} s, waiting for rank {}",
        std::chrono::ceil<std::chrono::seconds>(kFinishLimit + 2 * lease).count(), *rank);
  }
  io.waitScope.poll();  // Sends the last answers to verbs.
  return agents.silent();
}

}  // namespace reprise::coordinator
