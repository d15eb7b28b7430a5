// The bytes in flight on connections between ranks, while neither end runs.
//
// What has reached its receiver is copied where it lies. What is still in a sender's queue cannot
// be read without a privilege. Then the receiver's agent reads the whole stream, and hands it to
// the sender's, which writes it again. A restore fills new connections in the same way.
#pragma once

#include <span>

#include "checkpoint/process/sockets/exchange.h"
#include "checkpoint/process/sockets/tcp_socket.h"

namespace reprise::sockets {

inline constexpr const char* kBacklogRemedy =
    "have the receiver read it, or raise the sysctls net.core.wmem_max and net.ipv4.tcp_rmem";

// One end of a connection. The agent that has the other makes the same call.
struct End {
  TcpSocket& socket;
  msg::SavedSocket& saved;
};

// Fills each `saved.unread`. If `spoiled` is set, the streams are no longer what the application
// wrote, and it must not run again.
Status save_streams(std::span<const End> ends, Exchange& exchange, bool& spoiled);
Status restore_streams(std::span<const End> ends, Exchange& exchange);

// Whether a new connection can be given so many bytes that nobody reads.
Status check_backlog(const msg::SavedSocket& saved);
Error too_much_in_flight(const msg::SavedSocket& saved);

}  // namespace reprise::sockets
