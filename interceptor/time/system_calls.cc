// The C library's `syscall`, by which programs reach what it has no function for.

#include <fcntl.h>
#include <sys/syscall.h>

#include <array>
#include <string_view>

#include "common/base/kill_notes.h"
#include "interceptor/time/kernel.h"

namespace reprise::time_hooks {
namespace {

// Only then does the rank have a PID namespace of its own.
bool takes_checkpoints() {
  const long fd = call_kernel(SYS_open, reinterpret_cast<long>("/proc/1/comm"), O_CLOEXEC);
  if (fd < 0) return false;
  std::array<char, 32> name{};
  call_kernel(SYS_read, fd, reinterpret_cast<long>(name.data()), name.size() - 1);
  call_kernel(SYS_close, fd);
  return std::string_view(name.data()) == "reprise-init\n";
}

}  // namespace

extern "C" [[gnu::visibility("default")]] long hooked_syscall(long, long, long, long, long, long,
                                                              long) asm("syscall");
long hooked_syscall(long number, long a, long b, long c, long d, long e, long f) {
  // CRIU cannot dump a ring. Libraries that would use one, such as libuv, do without.
  if (number == SYS_io_uring_setup && takes_checkpoints()) {
    errno = ENOSYS;
    return -1;
  }
  kill_notes::note_system_call(number, a, b, c);
  return call_kernel(number, a, b, c, d, e, f);
}

}  // namespace reprise::time_hooks
