// Where a job's coordinator listens, and the secret that it asks for. Both are kept in a file of
// the job directory that only its owner can read, so neither appears in anyone's arguments.
//
// The file is there for as long as its launch may go on. Agents end when it goes, or names another.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/fd.h"
#include "common/base/result.h"

namespace reprise {

struct CoordinatorAddress {
  uint16_t port = 0;
  std::string secret;  // New for each coordinator.
  std::string host;
  uint64_t launch = 0;  // The same for one that takes over.
  // How long an agent lives without an answer. 0 on one host, where only loopback is listened on.
  std::chrono::nanoseconds lease{};

  [[nodiscard]] bool spans_hosts() const { return lease.count() != 0; }
};

struct CoordinatorListener {
  Fd socket;
  CoordinatorAddress address;
};

std::string coordinator_address_file(const std::string& job_directory);

// A coordinator needs several descriptors for each rank.
void allow_most_open_files();

// Completes `address` with a free port and a new secret, listens there, and publishes it.
Result<CoordinatorListener> listen_as_coordinator(const std::string& job_directory,
                                                  CoordinatorAddress address);

Result<CoordinatorAddress> read_coordinator_address(const std::string& job_directory);
// A shared file system may be late to show another host's new file.
Result<CoordinatorAddress> await_coordinator_address(const std::string& job_directory);
// The secret has been sent, so the socket is ready for RPC.
Result<Fd> connect_to_coordinator(const CoordinatorAddress& address);

}  // namespace reprise
