// An agent's end of rpc.capnp's RankLine, on the current thread's event loop.
#pragma once

#include <functional>
#include <span>

#include "common/protocol/job.h"
#include "common/protocol/rpc.capnp.h"

namespace reprise {

class RankLine final : private kj::TaskSet::ErrorHandler {
 public:
  // `take` gets each command, in order, and may send.
  RankLine(wire::RankLine::Client line, std::function<void(msg::Command)> take);

  void send(std::span<const msg::Report> reports);
  // The answer also says that all that was sent has arrived.
  kj::Promise<int64_t> ask_unix_nanoseconds();

 private:
  void taskFailed(kj::Exception&& /*lost connection*/) override {}

  wire::RankLine::Client line_;
  std::function<void(msg::Command)> take_;
  uint64_t open_calls_ = 0;
  uint64_t taken_ = 0;
  kj::TaskSet calls_{*this};
};

}  // namespace reprise
