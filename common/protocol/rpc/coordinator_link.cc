#include "common/protocol/rpc/coordinator_link.h"

#include <sys/eventfd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "common/base/files.h"
#include "common/base/tcp.h"
#include "common/base/threads.h"
#include "common/protocol/job_codec.h"
#include "common/protocol/rpc/coordinator_client.h"
#include "common/protocol/rpc/lease.h"
#include "common/protocol/rpc/rank_line.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kJoinLimit{120};
constexpr std::chrono::seconds kFlushLimit{5};
// Hosts' clocks drift.
constexpr std::chrono::seconds kClockPeriod{60};
constexpr int kClockQuestions = 8;
constexpr int kCallsPerSilence = 8;
constexpr std::chrono::milliseconds kLookPeriod{50};
constexpr std::chrono::seconds kTimeToTidy{2};

Fd make_event() { return Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

}  // namespace

// What the agent's threads and the RPC thread share.
class CoordinatorLink::Exchange {
 public:
  Exchange(Member member, Lease lease, CoordinatorAddress address)
      : member_(std::move(member)), lease_(lease), address_(std::move(address)) {}

  [[nodiscard]] bool is_dismissed() const { return dismissed_; }
  [[nodiscard]] bool usable() const { return inbox_event_ && outbox_event_; }
  [[nodiscard]] int inbox_fd() const { return inbox_event_.get(); }
  [[nodiscard]] const msg::AgentSettings& settings() const { return *settings_; }
  [[nodiscard]] const std::string& host_address() const { return host_address_; }

  Status await_settings() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return settings_ || lost_; });  // serve() has the deadline.
    if (!settings_) return *lost_;
    return {};
  }

  ClockOffset clock_offset() {
    const std::lock_guard lock(mutex_);
    return clock_offset_;
  }

  void post(msg::Report report) {
    const std::lock_guard lock(mutex_);
    if (!connected_) return;
    outbox_.push_back(std::move(report));
    eventfd_write(outbox_event_.get(), 1);
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    eventfd_write(outbox_event_.get(), 1);
  }

  Result<std::vector<msg::Command>> collect() {
    const std::lock_guard lock(mutex_);
    if (lost_ && inbox_.empty()) return *lost_;
    eventfd_t count = 0;
    if (!lost_) eventfd_read(inbox_event_.get(), &count);
    return std::exchange(inbox_, {});
  }

  // The RPC thread.
  void serve() {
    Status status;
    while (status) {
      status = attend();
      if (is_over()) break;
      // Only one that has gone is followed by another.
      if (const Status found = await_successor(); found || status) status = found;
    }
    // The agent's own thread may be stuck.
    if (!finishing_) lease_.end_at(std::min(lease_end_, Clock::now() + kTimeToTidy));
    const std::lock_guard lock(mutex_);
    lost_ = status ? Error{"the launch is over"} : status.error();
    eventfd_write(inbox_event_.get(), 1);
    changed_.notify_all();
  }

 private:
  void take(msg::Command command) {
    if (!msg::is_one_of<msg::Survey>(command.body)) epoch_ = command.epoch;
    finishing_ |= msg::is_one_of<msg::Finish>(command.body);
    if (msg::is_one_of<msg::Dismiss>(command.body)) {
      dismissed_ = true;
      lease_.end_at(lease_end_ = std::min(lease_end_, Clock::now() + kTimeToTidy));
    }
    const std::lock_guard lock(mutex_);
    // The connection stays until the process has gone, for that is what its end is taken to mean.
    if (dismissed_) lost_ = Error{"the launch is over"};
    if (!dismissed_) inbox_.push_back(std::move(command));
    eventfd_write(inbox_event_.get(), 1);
  }

  bool is_over() {
    const std::lock_guard lock(mutex_);
    return closing_ || finishing_ || dismissed_;
  }

  Status await_successor() {
    const Error none{"lost the connection to the coordinator"};
    // A first coordinator that cannot be reached is seldom a dead one.
    const Deadline limit = Clock::now() + (settings_ ? kJoinLimit : kFlushLimit);
    while (Clock::now() < limit && !is_over()) {
      Result<CoordinatorAddress> address = read_coordinator_address(member_.job_directory);
      if (!address || address->launch != address_.launch) return none;
      if (address->secret != address_.secret) {
        address_ = address.take();
        return {};
      }
      // The supervisor holds that lock. From another host it may not show, and the lease serves.
      if (!address_.spans_hosts() && !is_locked(member_.job_directory)) return none;
      std::this_thread::sleep_for(kLookPeriod);
    }
    return none;
  }

  // Until the connection ends. Fails if it never began.
  Status attend() {
    Fd socket = REPRISE_TRY(connect_to_coordinator(address_));
    member_.host.address = outward_address(socket.get());
    if (member_.host.address.empty()) member_.host.address = address_.host;
    Status status;
    try {
      CoordinatorClient client(std::move(socket));
      forward_reports(client, introduce(client));
    } catch (const kj::Exception& exception) {
      status = Error{std::string("no answer from the coordinator: ") +
                     exception.getDescription().cStr()};
    }
    const std::lock_guard lock(mutex_);
    connected_ = false;
    outbox_.clear();
    return status;
  }

  wire::RankLine::Client introduce(CoordinatorClient& client) {
    auto request = client.coordinator.joinRequest();
    request.setRank(member_.rank);
    request.setRanks(member_.ranks);
    request.setEpoch(epoch_);
    msg::to_wire(member_.host, request.initHost());
    const Deadline asked = Clock::now();
    const auto response = client.wait(request.send(), kJoinLimit);
    renew_lease(asked);
    silence_ = std::chrono::nanoseconds(response.getSilenceNanoseconds());
    msg::AgentSettings settings;
    msg::from_wire(response.getSettings(), settings);
    const std::lock_guard lock(mutex_);
    connected_ = true;
    if (!settings_) {
      settings_ = std::move(settings);
      host_address_ = address_.spans_hosts() ? member_.host.address : kLoopback;
    }
    changed_.notify_all();
    return response.getLine();
  }

  // It counts from the question, so it ends before the coordinator's patience does.
  void renew_lease(Deadline asked) {
    if (address_.spans_hosts() && !dismissed_) lease_.end_at(lease_end_ = asked + address_.lease);
  }

  kj::Promise<void> show_life(kj::Timer& timer, RankLine& line) {
    if (silence_.count() == 0) return kj::READY_NOW;
    return line.ask_unix_nanoseconds()
        .then([this, &timer, asked = Clock::now()](int64_t) {
          renew_lease(asked);
          return timer.afterDelay(silence_.count() / kCallsPerSilence * kj::NANOSECONDS);
        })
        .then([&] { return show_life(timer, line); });
  }

  kj::Promise<void> follow_clock(kj::Timer& timer, RankLine& line, ClockOffset best = {},
                                 int questions = kClockQuestions) {
    if (questions == 0) {
      const std::lock_guard lock(mutex_);
      clock_offset_ = best;
      return timer.afterDelay(kClockPeriod.count() * kj::SECONDS).then([&] {
        return follow_clock(timer, line);
      });
    }
    const int64_t asked = unix_nanoseconds();
    return line.ask_unix_nanoseconds().then([=, this, &timer, &line](int64_t answer) mutable {
      best.refine(asked, answer, unix_nanoseconds());
      return follow_clock(timer, line, best, questions - 1);
    });
  }

  // Returns when the connection is lost, or closed and flushed.
  void forward_reports(CoordinatorClient& client, wire::RankLine::Client given) {
    RankLine line(kj::mv(given), [this](msg::Command command) { take(std::move(command)); });
    auto event = client.io.lowLevelProvider->wrapInputFd(outbox_event_.get());
    auto gone = client.rpc.onDisconnect().then([] { return true; }).fork();
    kj::Timer& timer = client.io.provider->getTimer();
    const auto clock = follow_clock(timer, line).eagerlyEvaluate([](kj::Exception&&) {});
    const auto life = show_life(timer, line).eagerlyEvaluate([](kj::Exception&&) {});
    for (bool closing = false; !closing;) {
      eventfd_t count = 0;
      auto posted = event->read(&count, sizeof count).then([] { return false; });
      if (posted.exclusiveJoin(gone.addBranch()).wait(client.io.waitScope)) return;
      std::unique_lock lock(mutex_);
      const std::vector<msg::Report> reports = std::exchange(outbox_, {});
      closing = closing_;
      lock.unlock();
      if (!reports.empty()) line.send(reports);
    }
    client.wait(line.ask_unix_nanoseconds(), kFlushLimit);
  }

  // Only the RPC thread uses these.
  Member member_;
  const Lease lease_;
  Deadline lease_end_ = Deadline::max();
  CoordinatorAddress address_;
  std::chrono::nanoseconds silence_{};
  uint64_t epoch_ = 0;
  bool finishing_ = false;

  std::atomic<bool> dismissed_ = false;
  const Fd inbox_event_ = make_event();
  const Fd outbox_event_ = make_event();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<msg::AgentSettings> settings_;
  std::string host_address_;
  std::optional<Error> lost_;
  std::vector<msg::Command> inbox_;
  std::vector<msg::Report> outbox_;
  ClockOffset clock_offset_;
  bool connected_ = false;
  bool closing_ = false;
};

CoordinatorLink::CoordinatorLink(std::unique_ptr<Exchange> exchange)
    : exchange_(std::move(exchange)) {}

CoordinatorLink::~CoordinatorLink() {
  if (!thread_.joinable()) return;
  exchange_->close();
  thread_.join();
}

Result<std::unique_ptr<CoordinatorLink>> CoordinatorLink::join(Member member,
                                                               const CoordinatorAddress& address) {
  const Lease lease = REPRISE_TRY(Lease::make());
  std::unique_ptr<CoordinatorLink> link(
      new CoordinatorLink(std::make_unique<Exchange>(std::move(member), lease, address)));
  if (!link->exchange_->usable()) return errno_error("cannot make an eventfd");
  link->thread_ = thread_without_signals([&exchange = *link->exchange_] { exchange.serve(); });
  REPRISE_TRY(link->exchange_->await_settings());
  return link;
}

const msg::AgentSettings& CoordinatorLink::settings() const { return exchange_->settings(); }

const std::string& CoordinatorLink::host_address() const { return exchange_->host_address(); }

ClockOffset CoordinatorLink::clock_offset() const { return exchange_->clock_offset(); }

void CoordinatorLink::send(msg::Report report) { exchange_->post(std::move(report)); }

bool CoordinatorLink::is_dismissed() const { return exchange_->is_dismissed(); }

int CoordinatorLink::ready_fd() const { return exchange_->inbox_fd(); }

Result<std::vector<msg::Command>> CoordinatorLink::receive() { return exchange_->collect(); }

}  // namespace reprise
