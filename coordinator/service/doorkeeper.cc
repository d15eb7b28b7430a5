#include "coordinator/service/doorkeeper.h"

namespace reprise::coordinator {
namespace {

constexpr kj::Duration kPatience = 10 * kj::SECONDS;
constexpr size_t kMostWaitingBesideRanks = 128;
// After a connection could not be accepted, as when descriptors have run out.
constexpr kj::Duration kPause = 100 * kj::MILLISECONDS;

// Takes the same time wherever the first wrong character is.
bool is_same(kj::ArrayPtr<const char> offered, const std::string& secret) {
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<unsigned char>(offered[i] ^ secret[i]);
  return difference == 0;
}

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
        if (is_same(offered, secret_)) server_.accept(kj::mv(connection));
      });
}

}  // namespace reprise::coordinator
