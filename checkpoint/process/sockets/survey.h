// Reaches into a frozen process tree for its sockets.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>

#include "checkpoint/process/sockets/tcp_socket.h"

namespace reprise::sockets {

// Those of `inodes` that a descendant of `root` has open. They stay the application's too.
Result<std::map<uint64_t, TcpSocket>> borrow_sockets(pid_t root, const std::set<uint64_t>& inodes);

}  // namespace reprise::sockets
