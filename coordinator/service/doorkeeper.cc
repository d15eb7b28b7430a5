#include "coordinator/service/doorkeeper.h"

#include "common/base/tcp.h"

namespace reprise::coordinator {
namespace {

constexpr kj::Duration kPatience = 10 * kj::SECONDS;
constexpr size_t kMostWaitingBesideRanks = 128;
// After a connection could not be accepted, as when descriptors have run out.
constexpr kj::Duration kPause = 100 * kj::MILLISECONDS;

}  // namespace

Doorkeeper::Doorkeeper(capnp::TwoPartyServer& server, kj::Timer& timer, std::string secret,
                       uint32_t ranks)
    : server_(server),
      timer_(timer),
      secret_(std::move(secret)),
      most_waiting_(ranks + kMostWaitingBesideRanks) {}

kj::Promise<void> Doorkeeper::listen(kj::ConnectionReceiver& receiver) {
  return kj::evalNow([&] { return receiver.accept(); })
      .then(
          [this](kj::Own<kj::AsyncIoStream> connection) -> kj::Promise<void> {
            if (latest_.size() == most_waiting_) latest_.pop_front();
            latest_.push_back(examine(kj::mv(connection)).eagerlyEvaluate([](kj::Exception&&) {}));
            // The ranks' reports get their turn, however fast connections come.
            return kj::evalLast([] {});
          },
          [this](kj::Exception&&) { return timer_.afterDelay(kPause); })
      .then([this, &receiver] { return listen(receiver); });
}

kj::Promise<void> Doorkeeper::examine(kj::Own<kj::AsyncIoStream> connection) {
  kj::Array<char> offered = kj::heapArray<char>(secret_.size());
  kj::Promise<void> read =
      kj::evalNow([&] { return connection->read(offered.begin(), offered.size()); });
  return timer_.timeoutAfter(kPatience, kj::mv(read))
      .then([this, connection = kj::mv(connection), offered = kj::mv(offered)]() mutable {
        if (is_secret({offered.begin(), offered.size()}, secret_))
          server_.accept(kj::mv(connection));
      });
}

}  // namespace reprise::coordinator
