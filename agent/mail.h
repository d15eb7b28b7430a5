// Trades notes with the other agents through the coordinator, in the middle of a snapshot or a
// start. Commands that arrive meanwhile are kept for the agent's loop.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "checkpoint/process/sockets/exchange.h"
#include "common/protocol/rpc/coordinator_link.h"

namespace reprise {

class Mail final : public sockets::Exchange {
 public:
  // `post` sends a report.
  Mail(CoordinatorLink& coordinator, std::function<void(msg::Post)> post)
      : coordinator_(coordinator), post_(std::move(post)) {}

  // The coordinator has this wait's deadline, which is that of its phase.
  Result<Notes> trade(std::vector<msg::Note> notes) override;

  // The next command, or nothing if none has come. An error once the launch is over.
  Result<std::optional<msg::Command>> next_command();

 private:
  Status collect();

  CoordinatorLink& coordinator_;
  std::function<void(msg::Post)> post_;
  std::deque<msg::Command> commands_;
};

}  // namespace reprise
