#include "common/protocol/coordinator_link.h"

#include <sys/eventfd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>

#include "common/protocol/coordinator_address.h"
#include "common/protocol/coordinator_client.h"
#include "common/protocol/job_codec.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kJoinLimit{120};
constexpr std::chrono::seconds kFlushLimit{5};
// Hosts' clocks drift.
constexpr std::chrono::seconds kClockPeriod{60};
constexpr int kClockQuestions = 8;

Fd make_event() { return Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

}  // namespace

// What the agent's threads and the RPC thread share.
class CoordinatorLink::Exchange {
 public:
  [[nodiscard]] bool usable() const { return inbox_event_ && outbox_event_; }
  [[nodiscard]] int inbox_fd() const { return inbox_event_.get(); }
  [[nodiscard]] const msg::AgentSettings& settings() const { return *settings_; }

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
    if (lost_) return;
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
  void serve(Fd socket, uint32_t rank, uint32_t ranks) {
    Error end{"lost the connection to the coordinator"};
    try {
      CoordinatorClient client(std::move(socket));
      forward_reports(client, introduce(client, rank, ranks));
    } catch (const kj::Exception& exception) {
      end.cause += std::string(": ") + exception.getDescription().cStr();
    }
    const std::lock_guard lock(mutex_);
    lost_ = std::move(end);
    eventfd_write(inbox_event_.get(), 1);
    changed_.notify_all();
  }

 private:
  class Inbox final : public wire::CommandSink::Server {
   public:
    explicit Inbox(Exchange& exchange) : exchange_(exchange) {}

    kj::Promise<void> command(CommandContext context) override {
      msg::Command command;
      msg::from_wire(context.getParams().getCommand(), command);
      const std::lock_guard lock(exchange_.mutex_);
      exchange_.inbox_.push_back(std::move(command));
      eventfd_write(exchange_.inbox_event_.get(), 1);
      return kj::READY_NOW;
    }

   private:
    Exchange& exchange_;
  };

  wire::ReportSink::Client introduce(CoordinatorClient& client, uint32_t rank, uint32_t ranks) {
    auto request = client.coordinator.joinRequest();
    request.setRank(rank);
    request.setRanks(ranks);
    request.setCommands(kj::heap<Inbox>(*this));
    const auto response = client.wait(request.send(), kJoinLimit);
    msg::AgentSettings settings;
    msg::from_wire(response.getSettings(), settings);
    const std::lock_guard lock(mutex_);
    settings_ = std::move(settings);
    changed_.notify_all();
    return response.getReports();
  }

  kj::Promise<void> follow_clock(kj::Timer& timer, wire::ReportSink::Client& sink,
                                 ClockOffset best = {}, int questions = kClockQuestions) {
    if (questions == 0) {
      const std::lock_guard lock(mutex_);
      clock_offset_ = best;
      return timer.afterDelay(kClockPeriod.count() * kj::SECONDS).then([&] {
        return follow_clock(timer, sink);
      });
    }
    const int64_t asked = unix_nanoseconds();
    return sink.clockRequest().send().then([=, this, &timer, &sink](auto answer) mutable {
      best.refine(asked, answer.getUnixNanoseconds(), unix_nanoseconds());
      return follow_clock(timer, sink, best, questions - 1);
    });
  }

  // Returns when the connection is lost, or closed and flushed.
  void forward_reports(CoordinatorClient& client, wire::ReportSink::Client sink) {
    auto event = client.io.lowLevelProvider->wrapInputFd(outbox_event_.get());
    auto gone = client.rpc.onDisconnect().then([] { return true; }).fork();
    const auto clock =
        follow_clock(client.io.provider->getTimer(), sink).eagerlyEvaluate([](kj::Exception&&) {});
    // Calls are served in order, so the answer to the last one stands for all.
    kj::Promise<void> last_answer = kj::READY_NOW;
    for (bool closing = false; !closing;) {
      eventfd_t count = 0;
      auto posted = event->read(&count, sizeof count).then([] { return false; });
      if (posted.exclusiveJoin(gone.addBranch()).wait(client.io.waitScope)) return;
      std::unique_lock lock(mutex_);
      const std::vector<msg::Report> reports = std::exchange(outbox_, {});
      closing = closing_;
      lock.unlock();
      for (const msg::Report& report : reports) {
        auto request = sink.reportRequest();
        msg::to_wire(report, request.initReport());
        last_answer.detach([](kj::Exception&&) {});  // Dropping a promise would cancel its call.
        last_answer = request.send().ignoreResult();
      }
    }
    client.wait(kj::mv(last_answer), kFlushLimit);
  }

  const Fd inbox_event_ = make_event();
  const Fd outbox_event_ = make_event();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<msg::AgentSettings> settings_;
  std::optional<Error> lost_;
  std::vector<msg::Command> inbox_;
  std::vector<msg::Report> outbox_;
  ClockOffset clock_offset_;
  bool closing_ = false;
};

CoordinatorLink::CoordinatorLink() : exchange_(std::make_unique<Exchange>()) {}

CoordinatorLink::~CoordinatorLink() {
  if (!thread_.joinable()) return;
  exchange_->close();
  thread_.join();
}

Result<std::unique_ptr<CoordinatorLink>> CoordinatorLink::join(const std::string& job_directory,
                                                               uint32_t rank, uint32_t ranks) {
  const CoordinatorAddress address = REPRISE_TRY(read_coordinator_address(job_directory));
  Fd socket = REPRISE_TRY(connect_to_coordinator(address));
  std::unique_ptr<CoordinatorLink> link(new CoordinatorLink);
  if (!link->exchange_->usable()) return errno_error("cannot make an eventfd");

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  link->thread_ =
      std::thread(&Exchange::serve, link->exchange_.get(), std::move(socket), rank, ranks);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  REPRISE_TRY(link->exchange_->await_settings());
  return link;
}

const msg::AgentSettings& CoordinatorLink::settings() const { return exchange_->settings(); }

ClockOffset CoordinatorLink::clock_offset() const { return exchange_->clock_offset(); }

void CoordinatorLink::send(msg::Report report) { exchange_->post(std::move(report)); }

int CoordinatorLink::ready_fd() const { return exchange_->inbox_fd(); }

Result<std::vector<msg::Command>> CoordinatorLink::receive() { return exchange_->collect(); }

}  // namespace reprise
