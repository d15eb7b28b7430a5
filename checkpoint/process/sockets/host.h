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

struct QueuedConnection {
  Endpoint local;
  Endpoint peer;
  bool is_closed;  // By the peer.
};
// Those that no process holds, to the port of a listener.
Result<std::vector<QueuedConnection>> queued_connections(uint16_t port);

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
