#include "checkpoint/process/sockets/tcp_socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <climits>

#include "checkpoint/process/sockets/host.h"

namespace reprise::sockets {
namespace {

// SO_BUF_LOCK and its bits, from Linux 5.15. A buffer is locked once its size has been set.
constexpr int kBufferLocks = 72;
constexpr int kSendLock = 1;
constexpr int kReceiveLock = 2;
// A peer that has once been offered more sends larger segments, and stalls if they no longer fit.
constexpr uint64_t kLeastShrunkBytes = 256 * kKiB;

constexpr std::pair<int, int> kOptions[] = {  // NOLINT(modernize-avoid-c-arrays)
    {SOL_SOCKET, SO_KEEPALIVE},      {SOL_SOCKET, SO_LINGER},
    {SOL_SOCKET, SO_OOBINLINE},      {SOL_SOCKET, SO_RCVLOWAT},
    {SOL_SOCKET, SO_RCVTIMEO},       {SOL_SOCKET, SO_SNDTIMEO},
    {SOL_SOCKET, SO_REUSEADDR},      {SOL_SOCKET, SO_REUSEPORT},
    {SOL_SOCKET, SO_ZEROCOPY},       {IPPROTO_IP, IP_TOS},
    {IPPROTO_IPV6, IPV6_V6ONLY},     {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_KEEPCNT},      {IPPROTO_TCP, TCP_KEEPIDLE},
    {IPPROTO_TCP, TCP_KEEPINTVL},    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT}, {IPPROTO_TCP, TCP_USER_TIMEOUT},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT}};

// The C library's structure stops short of the kernel's.
struct KernelInfo {
  tcp_info head;
  std::array<uint64_t, 12> between;
  uint64_t bytes_sent;
};
static_assert(offsetof(KernelInfo, bytes_sent) == 200);

Result<uint64_t> queue_bytes(int fd, unsigned long request) {
  int bytes = 0;
  if (ioctl(fd, request, &bytes) != 0) return errno_error("cannot examine a socket");
  return static_cast<uint64_t>(bytes);
}

// The kernel doubles the size that it is given.
int as_buffer_size(uint64_t bytes) {
  return static_cast<int>(std::min<uint64_t>(bytes / 2, INT_MAX));
}

msg::SocketOption size_option(int name, uint64_t bytes) {
  const int size = as_buffer_size(bytes);
  const ByteView value = std::as_bytes(std::span(&size, 1));
  return {SOL_SOCKET, name, {value.begin(), value.end()}};
}

}  // namespace

int TcpSocket::number(int level, int name) const {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd(), level, name, &value, &size);
  return value;
}

bool TcpSocket::set_number(int level, int name, int value) const {
  return setsockopt(fd(), level, name, &value, sizeof value) == 0;
}

Endpoint TcpSocket::local() const {
  SocketName name;
  getsockname(fd(), name.get(), &name.size);
  return Endpoint::of(name.get(), name.size).value_or(Endpoint{});
}

std::optional<Endpoint> TcpSocket::peer() const {
  SocketName name;
  name.size = number(SOL_SOCKET, SO_DOMAIN) == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  if (getsockopt(fd(), SOL_SOCKET, SO_PEERNAME, name.get(), &name.size) != 0) return std::nullopt;
  return Endpoint::of(name.get(), name.size);
}

Result<TcpSocket::Condition> TcpSocket::condition() const {
  KernelInfo info{};
  socklen_t size = sizeof info;
  pollfd events{.fd = fd(), .events = POLLRDHUP | POLLPRI};
  if (getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || poll(&events, 1, 0) < 0)
    return errno_error("cannot examine a socket");
  const int state = info.head.tcpi_state;
  if (state == TCP_LISTEN)
    return Condition{
        .state = state, .queued = info.head.tcpi_unacked, .backlog = info.head.tcpi_sacked};
  const uint64_t unacknowledged = REPRISE_TRY(queue_bytes(fd(), SIOCOUTQ));
  return Condition{.state = state,
                   .unread = REPRISE_TRY(queue_bytes(fd(), SIOCINQ)),
                   .unacknowledged = unacknowledged,
                   .unsent = REPRISE_TRY(queue_bytes(fd(), SIOCOUTQNSD)),
                   .has_written = size < sizeof info || info.bytes_sent != 0 || unacknowledged != 0,
                   .has_error = (events.revents & POLLERR) != 0,
                   .has_urgent_data = (events.revents & POLLPRI) != 0,
                   .sees_end = (events.revents & POLLRDHUP) != 0};
}

void TcpSocket::save_settings(msg::SavedSocket& saved) const {
  saved.family = number(SOL_SOCKET, SO_DOMAIN);
  saved.non_blocking = (fcntl(fd(), F_GETFL) & O_NONBLOCK) != 0;
  for (const auto& [level, name] : kOptions) {
    Bytes value(sizeof(timeval));
    socklen_t size = value.size();
    if (getsockopt(fd(), level, name, value.data(), &size) != 0) continue;
    value.resize(size);
    saved.options.push_back({level, name, std::move(value)});
  }
  const int locks = number(SOL_SOCKET, kBufferLocks);
  if ((locks & kSendLock) != 0)
    saved.options.push_back(size_option(SO_SNDBUF, send_buffer_bytes()));
  if ((locks & kReceiveLock) != 0)
    saved.options.push_back(size_option(SO_RCVBUF, receive_buffer_bytes()));
}

void TcpSocket::apply_settings(const msg::SavedSocket& saved) {
  // Those of IPv6 mean nothing to a connection that has come back as IPv4.
  for (const msg::SocketOption& option : saved.options)
    setsockopt(fd(), option.level, option.name, option.value.data(), option.value.size());
  if (peer() && (number(SOL_SOCKET, kBufferLocks) & kReceiveLock) != 0 &&
      receive_buffer_bytes() < kLeastShrunkBytes)
    set_number(SOL_SOCKET, SO_RCVBUF, as_buffer_size(kLeastShrunkBytes));
  fcntl(fd(), F_SETFL, saved.non_blocking ? O_NONBLOCK : 0);
}

Result<Bytes> TcpSocket::peek() const {
  Bytes bytes(REPRISE_TRY(queue_bytes(fd(), SIOCINQ)));
  // With nothing to read, it would take the socket's error.
  if (bytes.empty()) return bytes;
  if (recv(fd(), bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT) != std::ssize(bytes))
    return Error{"cannot copy what a socket has received"};
  return bytes;
}

Result<uint64_t> TcpSocket::take(Bytes& bytes) {
  const uint64_t size_bytes = REPRISE_TRY(queue_bytes(fd(), SIOCINQ));
  if (size_bytes == 0) return size_bytes;
  bytes.resize(bytes.size() + size_bytes);
  if (recv(fd(), &bytes[bytes.size() - size_bytes], size_bytes, MSG_DONTWAIT) !=
      static_cast<ssize_t>(size_bytes))
    return Error{"cannot take what a socket has received"};
  return size_bytes;
}

Result<uint64_t> TcpSocket::put(ByteView bytes) {
  const ssize_t sent = send(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return errno_error("cannot write to a socket");
  return static_cast<uint64_t>(std::max<ssize_t>(sent, 0));
}

void TcpSocket::acknowledge() const {
  // Only a read makes the kernel look at the room again.
  std::byte first{};
  if (const Result<uint64_t> unread = queue_bytes(fd(), SIOCINQ); unread && *unread != 0)
    recv(fd(), &first, 1, MSG_PEEK | MSG_DONTWAIT);
  set_number(IPPROTO_TCP, TCP_QUICKACK, 1);
}

void TcpSocket::hold_buffers() {
  if (!before_) {
    before_ = {send_buffer_bytes(), receive_buffer_bytes(), number(SOL_SOCKET, kBufferLocks)};
  }
  set_number(SOL_SOCKET, kBufferLocks, number(SOL_SOCKET, kBufferLocks) | kReceiveLock);
}

void TcpSocket::grow_send_buffer(uint64_t extra_bytes) {
  hold_buffers();
  // Asking for more than the limit sets the limit, which may be less than it has.
  const uint64_t now = send_buffer_bytes();
  const uint64_t wanted = std::min(now + extra_bytes, buffer_limits().send_bytes);
  if (wanted > now) set_number(SOL_SOCKET, SO_SNDBUF, as_buffer_size(wanted));
}

// SO_RCVBUF ends at a far lower limit than the room that is made for a low-water mark.
void TcpSocket::grow_receive_buffer(uint64_t total_bytes) {
  hold_buffers();
  const int mark = number(SOL_SOCKET, SO_RCVLOWAT);
  set_number(SOL_SOCKET, kBufferLocks, number(SOL_SOCKET, kBufferLocks) & ~kReceiveLock);
  set_number(SOL_SOCKET, SO_RCVLOWAT, as_buffer_size(2 * total_bytes));
  hold_buffers();
  set_number(SOL_SOCKET, SO_RCVLOWAT, mark);
  acknowledge();
}

void TcpSocket::release_buffers() {
  if (!before_) return;
  const Buffers before = *std::exchange(before_, std::nullopt);
  const int locks = number(SOL_SOCKET, kBufferLocks);
  if (!set_number(SOL_SOCKET, kBufferLocks, before.locks)) return;  // They would stay locked.
  if (send_buffer_bytes() > before.send_bytes && (locks & kSendLock) != 0)
    set_number(SOL_SOCKET, SO_SNDBUF, as_buffer_size(before.send_bytes));
  if (receive_buffer_bytes() > before.receive_bytes)
    set_number(SOL_SOCKET, SO_RCVBUF,
               as_buffer_size(std::max(before.receive_bytes, kLeastShrunkBytes)));
  set_number(SOL_SOCKET, kBufferLocks, before.locks);
}

}  // namespace reprise::sockets
