// TCP over IPv4, between the processes of one job. A connection begins with a secret.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/endpoint.h"
#include "common/base/fd.h"

namespace reprise {

inline constexpr const char* kLoopback = "127.0.0.1";

// As this machine calls itself.
[[nodiscard]] std::string host_name();
// As its scheduler calls it. One machine may be several of Slurm's nodes.
[[nodiscard]] std::string node_name();

struct Listener {
  Fd socket;
  uint16_t port = 0;
};

// The IPv4 address of `host`, which is a name or a number.
Result<Endpoint> resolve(const std::string& host, uint16_t port);

// On a free port of loopback, or of every interface.
Result<Listener> listen_on_tcp(bool everywhere);
// The secret has been sent. `patience` bounds connecting, and each later send.
Result<Fd> connect_by_tcp(const std::string& host, uint16_t port, const std::string& secret,
                          std::chrono::nanoseconds patience);
// Our own end of a connection, in dots. Empty if it is loopback.
[[nodiscard]] std::string outward_address(int socket);

// Fails at the end of the connection, or if nothing comes for as long as `patience`.
Status receive_exactly(int socket, std::span<std::byte> bytes, std::chrono::nanoseconds patience);
Status send_all(int socket, ByteView bytes);

[[nodiscard]] std::string make_secret();
// Takes the same time wherever the first wrong character is.
[[nodiscard]] bool is_secret(std::string_view offered, const std::string& secret);

}  // namespace reprise
