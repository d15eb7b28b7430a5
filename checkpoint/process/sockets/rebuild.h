// Makes the TCP sockets of an image again, for a tree that is about to be restored.
//
// A connection between ranks is a new one over IPv4, with the bytes that were in flight. A listener
// gets its address and port again where it can. Otherwise it gets others, and routes lead there.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/process/sockets/exchange.h"
#include "checkpoint/process/sockets/routes.h"
#include "checkpoint/process/sockets/tcp_socket.h"

namespace reprise::sockets {

struct Rebuilt {
  std::map<uint64_t, TcpSocket> sockets;  // By their inodes in the image.
  Routes routes;
  std::vector<std::string> remarks;  // What the user should know, a line each.
};

// For all ranks together, those without sockets too. Other hosts reach this one at `outward`, which
// is loopback if the job has no others.
Result<Rebuilt> rebuild(msg::SocketImage image, const std::string& outward, Exchange& exchange);

}  // namespace reprise::sockets
