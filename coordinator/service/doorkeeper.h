// Lets a connection through to the RPC server only once it has begun with the job's secret, so
// that nobody else's bytes are ever parsed. Strangers get a few seconds and a bounded number of
// descriptors, and the oldest makes way for a new one.
#pragma once

#include <capnp/rpc-twoparty.h>
#include <kj/async-io.h>

#include <deque>
#include <string>

namespace reprise::coordinator {

class Doorkeeper {
 public:
  Doorkeeper(capnp::TwoPartyServer& server, kj::Timer& timer, std::string secret, uint32_t ranks);

  // Never ends.
  kj::Promise<void> listen(kj::ConnectionReceiver& receiver);

 private:
  kj::Promise<void> examine(kj::Own<kj::AsyncIoStream> connection);

  capnp::TwoPartyServer& server_;
  kj::Timer& timer_;
  const std::string secret_;
  const size_t most_waiting_;
  std::deque<kj::Promise<void>> latest_;  // Dropping one closes it, unless it was let through.
};

}  // namespace reprise::coordinator
