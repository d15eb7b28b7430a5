// The C library's waits for a length of time: for descriptors, and for signals.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <array>
#include <climits>
#include <cstring>

#include "interceptor/time/hook.h"
#include "interceptor/time/waits.h"

namespace reprise::time_hooks {
namespace {

// `attempt` takes milliseconds, of which fewer than none mean for ever.
int wait_milliseconds(int milliseconds, auto attempt) {
  Timeout timeout(milliseconds >= 0 ? std::optional(milliseconds * kMillisecond) : std::nullopt);
  return timeout.wait(0, [&](const timespec* left) {
    const std::optional<Time> time = time_of(left);
    return attempt(time ? static_cast<int>((*time + kMillisecond - 1) / kMillisecond)
                        : milliseconds);
  });
}

int wait_timespec(int expiry, const timespec* length, auto attempt) {
  return Timeout(time_of(length)).wait(expiry, [&](const timespec* left) {
    return attempt(left != nullptr ? left : length);
  });
}

// The sets of a select, which a timeout empties.
class Sets {
 public:
  Sets(int count, const std::array<fd_set*, 3>& sets)
      : size_bytes_((count + CHAR_BIT - 1) / CHAR_BIT), sets_(sets) {
    for (size_t i = 0; i < sets_.size(); ++i) {
      if (sets_[i] != nullptr) std::memcpy(&copies_[i], sets_[i], size_bytes_);
    }
  }

  // Larger ones are left to the kernel, which restarts a select with the time that was left.
  static bool can_hold(int count) { return count >= 0 && count <= FD_SETSIZE; }

  void put_back() const {
    for (size_t i = 0; i < sets_.size(); ++i) {
      if (sets_[i] != nullptr) std::memcpy(sets_[i], &copies_[i], size_bytes_);
    }
  }

 private:
  size_t size_bytes_;
  std::array<fd_set*, 3> sets_;
  std::array<fd_set, 3> copies_{};
};

}  // namespace

REPRISE_HOOK(int, poll, (pollfd * fds, nfds_t count, int milliseconds)) {
  return wait_milliseconds(milliseconds, [&](int left) { return real_poll(fds, count, left); });
}

REPRISE_HOOK(int, __poll_chk, (pollfd * fds, nfds_t count, int milliseconds, size_t room)) {
  return wait_milliseconds(milliseconds,
                           [&](int left) { return real___poll_chk(fds, count, left, room); });
}

REPRISE_HOOK(int, ppoll,
             (pollfd * fds, nfds_t count, const timespec* length, const sigset_t* mask)) {
  return wait_timespec(0, length,
                       [&](const timespec* left) { return real_ppoll(fds, count, left, mask); });
}

REPRISE_HOOK(int, __ppoll_chk,
             (pollfd * fds, nfds_t count, const timespec* length, const sigset_t* mask,
              size_t room)) {
  return wait_timespec(0, length, [&](const timespec* left) {
    return real___ppoll_chk(fds, count, left, mask, room);
  });
}

REPRISE_HOOK(int, epoll_wait, (int fd, epoll_event* events, int room, int milliseconds)) {
  return wait_milliseconds(milliseconds,
                           [&](int left) { return real_epoll_wait(fd, events, room, left); });
}

REPRISE_HOOK(int, epoll_pwait,
             (int fd, epoll_event* events, int room, int milliseconds, const sigset_t* mask)) {
  return wait_milliseconds(
      milliseconds, [&](int left) { return real_epoll_pwait(fd, events, room, left, mask); });
}

REPRISE_HOOK(int, epoll_pwait2,
             (int fd, epoll_event* events, int room, const timespec* length,
              const sigset_t* mask)) {
  return wait_timespec(0, length, [&](const timespec* left) {
    return real_epoll_pwait2(fd, events, room, left, mask);
  });
}

REPRISE_HOOK(int, select, (int count, fd_set* in, fd_set* out, fd_set* errors, timeval* length)) {
  if (!Sets::can_hold(count)) return real_select(count, in, out, errors, length);
  const Sets sets(count, {in, out, errors});
  std::optional<Time> time;
  if (length != nullptr && length->tv_usec >= 0 && length->tv_usec <= INT_MAX) {
    const timespec seconds{.tv_sec = length->tv_sec};
    time = time_of(&seconds);
    if (time) *time += length->tv_usec * kMicrosecond;
  }
  return Timeout(time).wait(0, [&](const timespec* left) {
    sets.put_back();
    if (const std::optional<Time> rest = time_of(left)) *length = timeval_of(*rest);
    return real_select(count, in, out, errors, length);
  });
}

REPRISE_HOOK(int, pselect,
             (int count, fd_set* in, fd_set* out, fd_set* errors, const timespec* length,
              const sigset_t* mask)) {
  if (!Sets::can_hold(count)) return real_pselect(count, in, out, errors, length, mask);
  const Sets sets(count, {in, out, errors});
  return wait_timespec(0, length, [&](const timespec* left) {
    sets.put_back();
    return real_pselect(count, in, out, errors, left, mask);
  });
}

REPRISE_HOOK(int, sigtimedwait, (const sigset_t* set, siginfo_t* info, const timespec* length)) {
  return wait_timespec(EAGAIN, length,
                       [&](const timespec* left) { return real_sigtimedwait(set, info, left); });
}

REPRISE_REPLACE(int, sigwaitinfo, (const sigset_t* set, siginfo_t* info)) {
  return hooked_sigtimedwait(set, info, nullptr);
}

}  // namespace reprise::time_hooks
