// This host's network, as far as saving and restoring sockets depends on it.
#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

#include "common/base/endpoint.h"
#include "common/base/result.h"

namespace reprise::sockets {

// The same for all processes that share a loopback interface, and for no others.
std::string host_identity();
// With port 0.
std::vector<Endpoint> host_addresses();

// What the kernel lets anybody make the buffers of a socket.
struct BufferLimits {
  uint64_t send_bytes;
  uint64_t receive_bytes;  // Only half of it, once the socket has carried data.
};
const BufferLimits& buffer_limits();

// One that no process holds: it has not yet been accepted, or has been closed.
struct LooseConnection {
  Endpoint local;
  Endpoint peer;
  int state;  // TCP_ESTABLISHED and the like.
};
Result<std::vector<LooseConnection>> loose_connections(uint16_t local_port);

// Lets this process open as many descriptors as it may, for as long as the object lives.
class RaisedDescriptorLimit {
 public:
  RaisedDescriptorLimit();
  RaisedDescriptorLimit(const RaisedDescriptorLimit&) = delete;
  RaisedDescriptorLimit& operator=(const RaisedDescriptorLimit&) = delete;
  ~RaisedDescriptorLimit() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

}  // namespace reprise::sockets
