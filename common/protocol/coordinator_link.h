// An agent's connection to its coordinator. Messages arrive in order, in both directions.
//
// The RPC runs on a thread of its own, which takes no signals. Joining makes the process ignore
// SIGPIPE and catch SIGUSR1, so reset both before an exec.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/protocol/job.h"

namespace reprise {

class CoordinatorLink {
 public:
  static Result<std::unique_ptr<CoordinatorLink>> join(const std::string& job_directory,
                                                       uint32_t rank, uint32_t ranks);

  CoordinatorLink(const CoordinatorLink&) = delete;
  CoordinatorLink& operator=(const CoordinatorLink&) = delete;
  // Waits, for a few seconds at most, until all that was sent has arrived.
  ~CoordinatorLink();

  [[nodiscard]] const msg::AgentSettings& settings() const;

  // Of the coordinator's clock, as last estimated. From any thread.
  [[nodiscard]] ClockOffset clock_offset() const;

  // From any thread. Never blocks, and does nothing once the connection is lost.
  void send(msg::Report report);

  // Readable while receive() has commands or an error to give.
  [[nodiscard]] int ready_fd() const;

  // Does not block. An error once the connection is lost and every command has been given.
  Result<std::vector<msg::Command>> receive();

 private:
  class Exchange;

  CoordinatorLink();

  std::unique_ptr<Exchange> exchange_;
  std::thread thread_;
};

}  // namespace reprise
