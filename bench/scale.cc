// What a checkpoint costs the real coordinator, with up to 4,096 simulated agents over real RPC.
// They answer at once and store nothing, so this is the protocol's share alone.
//
//     scale [RANKS]...
#include <fmt/core.h>
#include <kj/debug.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <memory>

#include "bench/tool.h"
#include "common/base/files.h"
#include "common/protocol/plan.h"
#include "common/protocol/rpc/coordinator_address.h"
#include "common/protocol/rpc/coordinator_client.h"
#include "common/protocol/rpc/rank_line.h"
#include "coordinator/service/supervision.h"
#include "coordinator/supervisor/children.h"

namespace reprise::bench {
namespace {

constexpr int kCheckpoints = 7;
constexpr int kBeats = 3;
constexpr std::chrono::seconds kPatience{120};

// Half of the ranks are one collective behind when a cut begins, so it takes two rounds.
class Agent {
 public:
  Agent(wire::RankLine::Client line, uint32_t rank, uint32_t ranks, uint32_t& started)
      : counter_{1, 1, ranks},
        behind_(rank % 2),
        started_(started),
        line_(kj::mv(line), [this](const msg::Command& command) {
          epoch_ = command.epoch;
          report(std::visit([this](const auto& body) { return this->answer(body); }, command.body));
        }) {}

  void report(msg::Report::Body body) {
    const msg::Report report{.epoch = epoch_, .body = std::move(body)};
    line_.send({&report, 1});
  }
  kj::Promise<void> await_arrival() { return line_.ask_unix_nanoseconds().ignoreResult(); }

 private:
  using Body = msg::Report::Body;

  Body answer(const msg::Start&) {
    ++started_;
    return msg::Started{};
  }
  Body answer(const msg::Converge& round) {
    counter_.count = 2 * round.cut - (round.targets.empty() ? behind_ : 0);
    return msg::Position{round.cut, round.round, {counter_}};
  }
  Body answer(const msg::Park& park) {
    return msg::Parked{.cut = park.cut, .counters = {counter_}};
  }
  static Body answer(const msg::Snapshot& snapshot) { return msg::Snapshotted{snapshot.cut}; }
  static Body answer(const msg::Save& save) { return msg::Saved{save.cut}; }
  static Body answer(const msg::Resume& resume) { return msg::Resumed{resume.cut}; }
  static Body answer(const auto& /*other*/) { return msg::Heartbeat{}; }

  msg::Counter counter_;
  uint32_t behind_;
  uint32_t& started_;
  uint64_t epoch_ = 0;
  RankLine line_;
};

struct Connection {
  explicit Connection(kj::Own<kj::AsyncIoStream> own) : stream(kj::mv(own)) {}

  kj::Own<kj::AsyncIoStream> stream;
  capnp::TwoPartyClient rpc{*stream};
  std::optional<Agent> agent;
};

double cpu_seconds(pid_t process) {
  clockid_t clock{};
  timespec time{};
  REPRISE_CHECK(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0);
  return time.tv_sec + time.tv_nsec / 1e9;
}

double peak_mebibytes(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes / 1024;
}

// The medians of the coordinator's processor time and of the wall time.
std::pair<double, double> measure(pid_t coordinator, const std::function<void()>& act) {
  std::vector<double> used;
  std::vector<double> waited;
  for (int round = 0; round < kCheckpoints; ++round) {
    const double before = cpu_seconds(coordinator);
    const Deadline began = Clock::now();
    act();
    waited.push_back(std::chrono::duration<double>(Clock::now() - began).count());
    used.push_back(cpu_seconds(coordinator) - before);
  }
  std::ranges::sort(used);
  std::ranges::sort(waited);
  return {used[kCheckpoints / 2], waited[kCheckpoints / 2]};
}

Result<pid_t> start_coordinator(Children& children, const std::string& directory, uint32_t ranks) {
  const msg::Plan plan{.ranks = ranks,
                       .agents = {.directory = directory, .criu = "unused"},
                       .every_nanoseconds = 1'000'000'000'000'000,
                       .keep = 2};
  REPRISE_TRY(publish_file(directory + "/plan", msg::encode(plan)));
  const Pipe news = REPRISE_TRY(make_pipe());
  const pid_t coordinator = REPRISE_TRY(children.start(
      {.argv = {REPRISE_BUILD_DIR "/libexec/reprise/reprise-coordinator", directory + "/plan"},
       .blocked_signals = {coordinator::kStopSignal, coordinator::kLauncherGoneSignal},
       .descriptors = {{coordinator::kNewsFd, news.write_end.get()}}}));
  if (!wait_readable(news.read_end.get(), Clock::now() + kPatience))
    return Error{"the coordinator did not start"};
  return coordinator;
}

Status run_with(Children& children, const std::string& directory, uint32_t ranks) try {
  const pid_t coordinator = REPRISE_TRY(start_coordinator(children, directory, ranks));
  const CoordinatorAddress address = REPRISE_TRY(read_coordinator_address(directory));
  CoordinatorClient verb(REPRISE_TRY(connect_to_coordinator(address)));
  uint32_t started = 0;
  std::vector<std::unique_ptr<Connection>> connections;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    Connection& connection = *connections.emplace_back(
        std::make_unique<Connection>(verb.io.lowLevelProvider->wrapSocketFd(
            REPRISE_TRY(connect_to_coordinator(address)).release(),
            kj::LowLevelAsyncIoProvider::TAKE_OWNERSHIP)));
    auto request = connection.rpc.bootstrap().castAs<wire::Coordinator>().joinRequest();
    request.setRank(rank);
    request.setRanks(ranks);
    connection.agent.emplace(verb.wait(request.send(), kPatience).getLine(), rank, ranks, started);
  }
  for (const Deadline limit = Clock::now() + kPatience; started < ranks;) {
    if (Clock::now() >= limit) return Error{"the job did not start"};
    verb.io.provider->getTimer().afterDelay(10 * kj::MILLISECONDS).wait(verb.io.waitScope);
  }

  const auto beats = measure(coordinator, [&] {
    for (int beat = 0; beat < kBeats; ++beat) {
      for (const auto& connection : connections) connection->agent->report(msg::Heartbeat{});
      verb.wait(connections.back()->agent->await_arrival(), kPatience);
    }
  });
  const auto cuts = measure(coordinator, [&] {
    const auto answer = verb.wait(verb.coordinator.checkpointRequest().send(), kPatience);
    KJ_REQUIRE(answer.getError().size() == 0, answer.getError());
  });
  fmt::print("{:>6} {:>12.3f} {:>12.1f} {:>9.3f} {:>14.1f} {:>9.0f}\n", ranks, cuts.first,
             cuts.first / ranks * 1e6, cuts.second, beats.first / kBeats / ranks * 1e6,
             peak_mebibytes(coordinator));
  std::fflush(stdout);
  return children.end_all();
} catch (const kj::Exception& exception) {
  return Error{exception.getDescription().cStr()};
}

}  // namespace

Status run(std::span<char*> words) {
  allow_most_open_files();
  Children children = REPRISE_TRY(Children::watch());
  std::vector<uint32_t> sizes;
  for (const char* word : words) sizes.push_back(std::max(1, std::atoi(word)));
  if (sizes.empty()) sizes = {256, 1024, 4096};
  fmt::print("{:>6} {:>12} {:>12} {:>9} {:>14} {:>9}\n", "RANKS", "CUT, CPU s", "A RANK, us",
             "WALL, s", "HEARTBEAT, us", "PEAK MiB");
  for (const uint32_t ranks : sizes) {
    std::string directory = REPRISE_BUILD_DIR "/bench-XXXXXX";
    if (mkdtemp(directory.data()) == nullptr) return errno_error("cannot make " + directory);
    const Status ran = run_with(children, directory, ranks);
    REPRISE_TRY(children.end_all());
    REPRISE_TRY(remove_tree(directory));
    if (!ran) return ran.error();
  }
  return {};
}

}  // namespace reprise::bench
