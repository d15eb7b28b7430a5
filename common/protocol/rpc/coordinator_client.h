// The calling side of rpc.capnp, on the event loop that it makes for the current thread. Only the
// RPC edge includes this: calls report failure by throwing kj::Exception.
#pragma once

#include <capnp/rpc-twoparty.h>
#include <kj/async-io.h>

#include <chrono>

#include "common/base/fd.h"
#include "common/protocol/rpc.capnp.h"

namespace reprise {

struct CoordinatorClient {
  explicit CoordinatorClient(Fd socket)
      : stream(io.lowLevelProvider->wrapSocketFd(socket.release(),
                                                 kj::LowLevelAsyncIoProvider::TAKE_OWNERSHIP)) {}

  template <typename T>
  T wait(kj::Promise<T>&& promise, std::chrono::seconds limit) {
    return io.provider->getTimer()
        .timeoutAfter(limit.count() * kj::SECONDS, kj::mv(promise))
        .wait(io.waitScope);
  }

  kj::AsyncIoContext io = kj::setupAsyncIo();
  kj::Own<kj::AsyncIoStream> stream;
  capnp::TwoPartyClient rpc{*stream};
  wire::Coordinator::Client coordinator = rpc.bootstrap().castAs<wire::Coordinator>();
};

}  // namespace reprise
