// Preloaded into CRIU for a dump. Before 4.2 it asks every socket for two options that Linux 6.16
// and later know only of Unix and netlink sockets, and fails at the refusal.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int getsockopt(int socket, int level, int name,
                                                         void* value, socklen_t* size) noexcept {
  if (syscall(SYS_getsockopt, socket, level, name, value, size) == 0) return 0;
  if (errno != EOPNOTSUPP || level != SOL_SOCKET || (name != SO_PASSCRED && name != SO_PASSSEC))
    return -1;
  std::memset(value, 0, *size);
  return 0;
}
