// An agent's connection to its coordinator. Messages arrive in order, in both directions. If
// the coordinator dies, the link joins the one that takes over, and drops reports until then. In a
// job that spans hosts it also holds the agent's Lease.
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
#include "common/protocol/rpc/coordinator_address.h"

namespace reprise {

class CoordinatorLink {
 public:
  struct Member {
    std::string job_directory;
    uint32_t rank = 0;
    uint32_t ranks = 0;
    msg::Host host;  // The link finds the address.
  };
  static Result<std::unique_ptr<CoordinatorLink>> join(Member member,
                                                       const CoordinatorAddress& address);

  CoordinatorLink(const CoordinatorLink&) = delete;
  CoordinatorLink& operator=(const CoordinatorLink&) = delete;
  // Waits, for a few seconds at most, until all that was sent has arrived.
  ~CoordinatorLink();

  [[nodiscard]] const msg::AgentSettings& settings() const;

  // By which the job's other hosts reach this one: a number or a name. Loopback if it has none.
  [[nodiscard]] const std::string& host_address() const;

  // Of the coordinator's clock, as last estimated. From any thread.
  [[nodiscard]] ClockOffset clock_offset() const;

  // From any thread. Never blocks.
  void send(msg::Report report);

  // Readable while receive() has commands or an error to give.
  [[nodiscard]] int ready_fd() const;

  // Does not block. An error once the launch is over and every command has been given.
  Result<std::vector<msg::Command>> receive();
  // Whether the coordinator has said that it is, and so has told the user why.
  [[nodiscard]] bool is_dismissed() const;

 private:
  class Exchange;

  explicit CoordinatorLink(std::unique_ptr<Exchange> exchange);

  std::unique_ptr<Exchange> exchange_;
  std::thread thread_;
};

}  // namespace reprise
