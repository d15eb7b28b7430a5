#include "common/protocol/channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace reprise {
namespace {

// Well above what is sent today: an interceptor in a checkpoint must take what later agents add.
constexpr size_t kMostFds = 32;
constexpr uint32_t kMostBytes = 256 * kMiB;
constexpr timeval kMidMessagePatience{.tv_sec = 600};

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFds * sizeof(int))> bytes{};
};

// A new socket on which `attach`, which is bind or connect, has succeeded.
Result<Fd> socket_at(const std::string& name, decltype(&::connect) attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || attach(fd.get(), reinterpret_cast<const sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    return errno_error("cannot use the socket " + name);
  }
  return fd;
}

Status receive_exactly(int socket, std::span<std::byte> bytes, std::vector<Fd>& fds) {
  while (!bytes.empty()) {
    iovec part{bytes.data(), bytes.size()};
    Control control;
    msghdr header{.msg_iov = &part,
                  .msg_iovlen = 1,
                  .msg_control = control.bytes.data(),
                  .msg_controllen = control.bytes.size()};
    const ssize_t done = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (done < 0) return errno_error("cannot receive");
    if (done == 0) return Error{"the connection has ended"};
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
      const auto* first = reinterpret_cast<const int*>(CMSG_DATA(rights));
      const size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
      for (const int fd : std::span(first, count)) fds.emplace_back(fd);
    }
    if (header.msg_flags & MSG_CTRUNC) {
      return Error{"cannot receive a descriptor", "raise the limit with ulimit -n"};
    }
    bytes = bytes.subspan(done);
  }
  return {};
}

}  // namespace

Result<Fd> Channel::listen(const std::string& name) {
  Fd listener = REPRISE_TRY(socket_at(name, ::bind));
  if (::listen(listener.get(), SOMAXCONN) != 0) return errno_error("cannot listen on " + name);
  return listener;
}

Result<Channel> Channel::accept(int listener) {
  Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) return errno_error("cannot accept a connection");
  return of(std::move(socket));
}

Result<Channel> Channel::connect(const std::string& name) {
  Fd socket = REPRISE_TRY(socket_at(name, ::connect));
  return of(std::move(socket));
}

Result<Fd> Channel::watch_peer() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  Fd process(static_cast<int>(syscall(SYS_pidfd_open, peer.pid, 0)));
  if (!process) return errno_error("cannot watch the application's process");
  return process;
}

Result<Channel> Channel::of(Fd socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != geteuid()) {
    return Error{"the other end of the connection belongs to another user"};
  }
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, option, &kMidMessagePatience, sizeof kMidMessagePatience);
  }
  return Channel(std::move(socket));
}

Status Channel::send(ByteView bytes, std::span<const int> fds) const {
  REPRISE_CHECK(fds.size() <= kMostFds && bytes.size() <= kMostBytes);
  const auto size = static_cast<uint32_t>(bytes.size());
  Bytes frame(sizeof size);
  std::memcpy(frame.data(), &size, sizeof size);
  frame.insert(frame.end(), bytes.begin(), bytes.end());

  for (std::span<std::byte> left = frame; !left.empty(); fds = {}) {
    iovec part{left.data(), left.size()};
    Control control;
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    if (!fds.empty()) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = CMSG_SPACE(fds.size_bytes());
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(fds.size_bytes());
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
    }
    const ssize_t done = TEMP_FAILURE_RETRY(sendmsg(fd(), &header, MSG_NOSIGNAL));
    if (done < 0) return errno_error("cannot send");
    left = left.subspan(done);
  }
  return {};
}

Result<Channel::Message> Channel::receive() const {
  Message message;
  uint32_t size = 0;
  REPRISE_TRY(receive_exactly(fd(), std::as_writable_bytes(std::span(&size, 1)), message.fds));
  if (size > kMostBytes) return Error{"a message is too long"};
  message.bytes.resize(size);
  REPRISE_TRY(receive_exactly(fd(), message.bytes, message.fds));
  return message;
}

}  // namespace reprise
