// The C library's calls that block on a socket or a pipe. A freeze ends one with EINTR if the
// socket has a timeout, and with a short count if some bytes had passed. These hooks carry it on.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <span>

#include "common/base/function_ref.h"
#include "interceptor/process/forks.h"
#include "interceptor/time/hook.h"
#include "interceptor/time/waits.h"

namespace reprise::time_hooks {
namespace {

enum class Way : uint8_t { kIn, kOut };

struct Call {
  int fd;
  Way way;
  int flags = 0;
  // The bytes, for a call that is to pass them all.
  std::span<const iovec> whole;
};

using Attempt = FunctionRef<ssize_t()>;
using PassPiece = FunctionRef<ssize_t(iovec)>;

bool blocks(const Call& call) {
  return (call.flags & MSG_DONTWAIT) == 0 && (fcntl(call.fd, F_GETFL) & O_NONBLOCK) == 0;
}

std::optional<Time> timeout_of(const Call& call) {
  timeval value{};
  socklen_t size = sizeof(value);
  getsockopt(call.fd, SOL_SOCKET, call.way == Way::kIn ? SO_RCVTIMEO : SO_SNDTIMEO, &value, &size);
  const timespec length = timespec_of(value);
  return time_of(&length) > 0 ? time_of(&length) : std::nullopt;
}

bool is_stream_socket(int fd) {
  int type = 0;
  socklen_t size = sizeof(type);
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// Whether the call means the same when it is made in pieces.
bool can_be_split(const Call& call) {
  constexpr int kOfOneCall = MSG_PEEK | MSG_OOB | MSG_TRUNC | MSG_ERRQUEUE | MSG_ZEROCOPY;
  struct stat info{};
  return (call.flags & kOfOneCall) == 0 &&
         (is_stream_socket(call.fd) || (fstat(call.fd, &info) == 0 && S_ISFIFO(info.st_mode)));
}

// The events of the descriptor, 0 once the socket's timeout has passed, or -1 after a signal.
int await(const Call& call, Watch& watch) {
  const std::optional<Time> timeout = timeout_of(call);
  const timespec left = timespec_of(timeout ? watch.left(*timeout) : 0);
  if (watch.signalled()) return -1;
  pollfd state{call.fd, static_cast<short>(call.way == Way::kIn ? POLLIN : POLLOUT)};
  const int ready = ppoll(&state, 1, timeout ? &left : nullptr, nullptr);
  return ready > 0 ? state.revents : ready;
}

// What is left of the part that the byte at `offset` is in. Empty at the end.
iovec piece_at(std::span<const iovec> parts, size_t offset) {
  for (const iovec& part : parts) {
    if (offset < part.iov_len)
      return {static_cast<char*>(part.iov_base) + offset, part.iov_len - offset};
    offset -= part.iov_len;
  }
  return {};
}

ssize_t complete(const Call& call, Watch& watch, ssize_t done, PassPiece pass) {
  if (piece_at(call.whole, done).iov_len == 0 || !blocks(call) || !can_be_split(call)) return done;
  for (iovec piece{}; (piece = piece_at(call.whole, done)).iov_len != 0;) {
    // An error is told only once, so it is left for the application's next call.
    if (const int events = await(call, watch); events <= 0 || (events & POLLERR) != 0) break;
    watch.next_attempt();
    const ssize_t count = pass(piece);
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0) done += count;
    if (count != static_cast<ssize_t>(piece.iov_len) && !watch.disturbed()) break;
  }
  return done;
}

// `result` and errno are from an attempt that was disturbed.
[[gnu::cold]] ssize_t carry_on(const Call& call, Watch& watch, ssize_t result, Attempt attempt,
                               PassPiece pass) {
  while (result < 0 && watch.disturbed()) {
    int error = errno;
    const bool has_timeout = timeout_of(call) && blocks(call);
    bool again = error == EINTR ? !watch.signalled() : error == EAGAIN && has_timeout;
    if (const int events = again && has_timeout ? await(call, watch) : 1; events <= 0) {
      again = false;
      error = events == 0 ? EAGAIN : EINTR;
    }
    errno = error;
    if (!again) return -1;
    watch.next_attempt();
    result = attempt();
  }
  return result > 0 && watch.disturbed() ? complete(call, watch, result, pass) : result;
}

// `describe` is used only after the kernel has been given the same arguments.
ssize_t transfer(auto describe, auto attempt, auto pass) {
  const int saved_errno = errno;
  Watch watch(true);
  ssize_t result = attempt();
  const bool is_unfinished = result < 0 ? errno == EINTR || errno == EAGAIN
                                        : piece_at(describe().whole, result).iov_len != 0;
  if (!is_unfinished || !watch.disturbed()) return result;
  result = carry_on(describe(), watch, result, attempt, pass);
  if (result >= 0) errno = saved_errno;
  return result;
}

// For a call that may rightly return with less than it had room for.
ssize_t take(int fd, auto attempt) {
  return transfer([&] { return Call{fd, Way::kIn}; }, attempt, [](iovec) { return ssize_t{0}; });
}

ssize_t receive(int fd, void* buffer, size_t size, int flags, auto attempt) {
  const iovec part{buffer, size};
  const size_t parts = (flags & MSG_WAITALL) != 0 ? 1 : 0;
  return transfer([&] { return Call{fd, Way::kIn, flags, {&part, parts}}; }, attempt,
                  [&](iovec piece) { return recv(fd, piece.iov_base, piece.iov_len, flags); });
}

ssize_t give(int fd, int flags, auto parts, auto attempt) {
  return transfer([&] { return Call{fd, Way::kOut, flags, parts()}; }, attempt,
                  [&](iovec piece) {
                    if (!is_stream_socket(fd)) return write(fd, piece.iov_base, piece.iov_len);
                    return send(fd, piece.iov_base, piece.iov_len,
                                (flags & ~MSG_FASTOPEN) | MSG_NOSIGNAL);
                  });
}

ssize_t give_bytes(int fd, const void* bytes, size_t size, int flags, auto attempt) {
  const iovec part{const_cast<void*>(bytes), size};
  return give(fd, flags, [&] { return std::span(&part, 1); }, attempt);
}

}  // namespace

REPRISE_HOOK(ssize_t, read, (int fd, void* buffer, size_t size)) {
  return take(fd, [&] { return real_read(fd, buffer, size); });
}

REPRISE_HOOK(ssize_t, __read_chk, (int fd, void* buffer, size_t size, size_t room)) {
  return take(fd, [&] { return real___read_chk(fd, buffer, size, room); });
}

REPRISE_HOOK(ssize_t, readv, (int fd, const iovec* parts, int count)) {
  return take(fd, [&] { return real_readv(fd, parts, count); });
}

REPRISE_HOOK(int, accept, (int fd, sockaddr* peer, socklen_t* size)) {
  const ssize_t taken = take(fd, [&]() -> ssize_t { return real_accept(fd, peer, size); });
  return interceptor::forks::accepted(fd, static_cast<int>(taken));
}

REPRISE_HOOK(int, accept4, (int fd, sockaddr* peer, socklen_t* size, int flags)) {
  const ssize_t taken = take(fd, [&]() -> ssize_t { return real_accept4(fd, peer, size, flags); });
  return interceptor::forks::accepted(fd, static_cast<int>(taken));
}

REPRISE_HOOK(ssize_t, recv, (int fd, void* buffer, size_t size, int flags)) {
  return receive(fd, buffer, size, flags, [&] { return real_recv(fd, buffer, size, flags); });
}

REPRISE_HOOK(ssize_t, __recv_chk, (int fd, void* buffer, size_t size, size_t room, int flags)) {
  return receive(fd, buffer, size, flags,
                 [&] { return real___recv_chk(fd, buffer, size, room, flags); });
}

REPRISE_HOOK(ssize_t, recvfrom,
             (int fd, void* buffer, size_t size, int flags, sockaddr* peer, socklen_t* peer_size)) {
  return receive(fd, buffer, size, flags,
                 [&] { return real_recvfrom(fd, buffer, size, flags, peer, peer_size); });
}

REPRISE_HOOK(ssize_t, __recvfrom_chk,
             (int fd, void* buffer, size_t size, size_t room, int flags, sockaddr* peer,
              socklen_t* peer_size)) {
  return receive(fd, buffer, size, flags, [&] {
    return real___recvfrom_chk(fd, buffer, size, room, flags, peer, peer_size);
  });
}

REPRISE_HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  if (message == nullptr) return real_recvmsg(fd, message, flags);
  const size_t control_room = message->msg_controllen;
  const size_t parts = (flags & MSG_WAITALL) != 0 ? message->msg_iovlen : 0;
  // As in the kernel, it ends with the first control message.
  const auto pass = [&](iovec piece) -> ssize_t {
    if (message->msg_controllen != 0 || (message->msg_flags & MSG_CTRUNC) != 0) return 0;
    msghdr rest{.msg_iov = &piece,
                .msg_iovlen = 1,
                .msg_control = message->msg_control,
                .msg_controllen = control_room};
    const ssize_t count = real_recvmsg(fd, &rest, flags);
    if (count >= 0) {
      message->msg_controllen = rest.msg_controllen;
      message->msg_flags |= rest.msg_flags;
    }
    return count;
  };
  return transfer([&] { return Call{fd, Way::kIn, flags, {message->msg_iov, parts}}; },
                  [&] { return real_recvmsg(fd, message, flags); }, pass);
}

REPRISE_HOOK(ssize_t, write, (int fd, const void* bytes, size_t size)) {
  return give_bytes(fd, bytes, size, 0, [&] { return real_write(fd, bytes, size); });
}

REPRISE_HOOK(ssize_t, writev, (int fd, const iovec* parts, int count)) {
  return give(
      fd, 0, [&] { return std::span(parts, count); },
      [&] { return real_writev(fd, parts, count); });
}

REPRISE_HOOK(ssize_t, send, (int fd, const void* bytes, size_t size, int flags)) {
  return give_bytes(fd, bytes, size, flags, [&] { return real_send(fd, bytes, size, flags); });
}

REPRISE_HOOK(ssize_t, sendto,
             (int fd, const void* bytes, size_t size, int flags, const sockaddr* peer,
              socklen_t peer_size)) {
  return give_bytes(fd, bytes, size, flags,
                    [&] { return real_sendto(fd, bytes, size, flags, peer, peer_size); });
}

// Its control messages went with the first byte.
REPRISE_HOOK(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  return give(
      fd, flags, [&] { return std::span(message->msg_iov, message->msg_iovlen); },
      [&] { return real_sendmsg(fd, message, flags); });
}

}  // namespace reprise::time_hooks
