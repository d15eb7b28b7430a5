#include "common/protocol/coordinator_address.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <sstream>

#include "common/base/files.h"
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

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

std::string coordinator_address_file(const std::string& job_directory) {
  return job_directory + "/coordinator";
}

void allow_most_open_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

Result<CoordinatorListener> listen_as_coordinator(const std::string& job_directory) {
  Fd fd = REPRISE_TRY(make_socket());
  sockaddr_in name = loopback(0);
  socklen_t size = sizeof name;
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  if (bind(fd.get(), generic, size) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), generic, &size) != 0) {
    return errno_error("cannot listen on the loopback interface", "bring the interface `lo` up");
  }
  CoordinatorAddress address{ntohs(name.sin_port),
                             fmt::format("{:016x}{:016x}", random_u64(), random_u64())};
  REPRISE_TRY(publish_file(coordinator_address_file(job_directory),
                           bytes_of(fmt::format("{} {}\n", address.port, address.secret))));
  return CoordinatorListener{std::move(fd), std::move(address)};
}

Result<CoordinatorAddress> read_coordinator_address(const std::string& job_directory) {
  const std::string path = coordinator_address_file(job_directory);
  std::istringstream text(REPRISE_TRY(read_file(path)));
  CoordinatorAddress address;
  if (!(text >> address.port >> address.secret)) return Error{path + " is damaged"};
  return address;
}

Result<Fd> connect_to_coordinator(const CoordinatorAddress& address) {
  Fd fd = REPRISE_TRY(make_socket());
  const sockaddr_in name = loopback(address.port);
  const timeval limit{.tv_sec = 30};  // Bounds connect().
  if (setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return errno_error("cannot reach the coordinator");
  }
  if (send(fd.get(), address.secret.data(), address.secret.size(), MSG_NOSIGNAL) < 0)
    return errno_error("cannot reach the coordinator");
  return fd;
}

}  // namespace reprise
