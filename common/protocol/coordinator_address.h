// Where a job's coordinator listens, and the secret that it asks for. Both are kept in a file of
// the job directory that only its owner can read, so neither appears in anyone's arguments.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/fd.h"
#include "common/base/result.h"

namespace reprise {

struct CoordinatorAddress {
  uint16_t port = 0;  // On the loopback interface.
  std::string secret;
};

struct CoordinatorListener {
  Fd socket;
  CoordinatorAddress address;
};

std::string coordinator_address_file(const std::string& job_directory);

// A coordinator needs several descriptors for each rank.
void allow_most_open_files();

// Listens on a free port with a new secret, and publishes both.
Result<CoordinatorListener> listen_as_coordinator(const std::string& job_directory);

Result<CoordinatorAddress> read_coordinator_address(const std::string& job_directory);
// The secret has been sent, so the socket is ready for RPC.
Result<Fd> connect_to_coordinator(const CoordinatorAddress& address);

}  // namespace reprise
