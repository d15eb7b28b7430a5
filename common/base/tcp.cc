#include "common/base/tcp.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "common/base/environment.h"
#include "common/base/random.h"

namespace reprise {
namespace {

// Accepted sockets inherit the options of the one that listens.
Result<Fd> make_socket() {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!fd || setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
    return errno_error("cannot make a socket");
  }
  return fd;
}

}  // namespace

Result<Endpoint> resolve(const std::string& host, uint16_t port) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found); error != 0)
    return Error{fmt::format("{} has no IPv4 address: {}", host, gai_strerror(error))};
  const Endpoint address = Endpoint::of(found->ai_addr, found->ai_addrlen).value_or(Endpoint{});
  freeaddrinfo(found);
  return address.at(port);
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string node_name() {
  const std::string node = variable("SLURMD_NODENAME");
  // mpirun's ranks may have that of the node where it was started.
  return node.empty() || !variable("OMPI_MCA_orte_hnp_uri").empty() ? host_name() : node;
}

Result<Listener> listen_on_tcp(bool everywhere) {
  Fd fd = REPRISE_TRY(make_socket());
  sockaddr_in name{.sin_family = AF_INET,
                   .sin_addr = {htonl(everywhere ? INADDR_ANY : INADDR_LOOPBACK)}};
  socklen_t size = sizeof name;
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  if (bind(fd.get(), generic, size) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), generic, &size) != 0) {
    return errno_error("cannot listen on a port", "bring the interface `lo` up");
  }
  return Listener{std::move(fd), ntohs(name.sin_port)};
}

Result<Fd> connect_by_tcp(const std::string& host, uint16_t port, const std::string& secret,
                          std::chrono::nanoseconds patience) {
  SocketName name = REPRISE_TRY(resolve(host, port)).name_for(AF_INET).value_or(SocketName{});
  Fd fd = REPRISE_TRY(make_socket());
  const int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(patience).count();
  const timeval limit{microseconds / 1'000'000, microseconds % 1'000'000};
  if (setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
      connect(fd.get(), name.get(), name.size) != 0) {
    if (errno == EINPROGRESS) errno = ETIMEDOUT;
    return errno_error("cannot connect to " + host);
  }
  REPRISE_TRY(send_all(fd.get(), bytes_of(secret)));
  return fd;
}

std::string outward_address(int socket) {
  sockaddr_in name{};
  socklen_t size = sizeof name;
  std::array<char, INET_ADDRSTRLEN> text{};
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
      ntohl(name.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET) {
    inet_ntop(AF_INET, &name.sin_addr, text.data(), text.size());
  }
  return text.data();
}

Status receive_exactly(int socket, std::span<std::byte> bytes, std::chrono::nanoseconds patience) {
  while (!bytes.empty()) {
    if (!wait_readable(socket, Clock::now() + patience)) return Error{"it does not answer"};
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket, bytes.data(), bytes.size(), 0));
    if (got < 0) return errno_error("cannot receive");
    if (got == 0) return Error{"it has closed the connection"};
    bytes = bytes.subspan(got);
  }
  return {};
}

Status send_all(int socket, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return errno_error("cannot send");
    bytes = bytes.subspan(sent);
  }
  return {};
}

std::string make_secret() { return fmt::format("{:016x}{:016x}", random_u64(), random_u64()); }

bool is_secret(std::string_view offered, const std::string& secret) {
  if (offered.size() != secret.size()) return false;
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<unsigned char>(offered[i] ^ secret[i]);
  return difference == 0;
}

}  // namespace reprise
